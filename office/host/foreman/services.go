package foreman

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"

	"holdco/internal/models"
	"holdco/internal/pipe"
	"holdco/office/internal/officerpc"
	"holdco/office/site"
)

// serve answers the connections that are routed from a worker's sandbox to its own host: the firm's static site, and playbooks.
func (w *worker) serve(ctx context.Context, service, _ string, conn net.Conn) {
	switch service {
	case officerpc.AppsService:
		pipe.ServeHTTP(ctx, conn, &http.Server{Handler: http.HandlerFunc(w.serveSite)})
	case officerpc.PlaybookService:
		pipe.ServeHTTP(ctx, tls.Server(conn, playbookIdentity().config), &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			w.playbook.Load().answer(out, r, w.Secret(models.PlaybookHost))
		})})
	default:
		conn.Close()
	}
}

// siteCache holds the release of the static site that the worker last requested.
type siteCache struct {
	mu      sync.Mutex
	digest  string
	handler http.Handler
}

func (w *worker) serveSite(out http.ResponseWriter, r *http.Request) {
	handler, err := w.siteHandler(r.Context())
	if err != nil {
		http.Error(out, "The product can't be reached just now.", http.StatusServiceUnavailable)
		return
	}
	handler.ServeHTTP(out, r)
}

func (w *worker) siteHandler(ctx context.Context) (http.Handler, error) {
	p := &w.site
	p.mu.Lock()
	defer p.mu.Unlock()
	now, err := w.Office.GetProduct(ctx, w.Placement)
	switch {
	case err != nil:
		return nil, err
	case now.GetSite() == nil:
		return site.Placeholder(now.GetCompany()), nil
	case now.GetSite().GetDigest() == p.digest:
		return p.handler, nil
	}
	content, err := w.Fetch(ctx, now.GetSite())
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if archive == nil { // If there is an archive, err is only about unsafe names, which the handler leaves out.
		return nil, err
	}
	p.digest, p.handler = now.GetSite().GetDigest(), site.Handler(archive)
	return p.handler, nil
}
