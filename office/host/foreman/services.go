package foreman

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"holdco/agent"
	"holdco/internal/models"
	"holdco/internal/pipe"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/officerpc"
	"holdco/office/playbook"
	"holdco/office/site"
)

// serve answers a worker's connections to the two services that its own host provides: the firm's static site, and the
// playbook server that stands in for a model provider.
func (w *worker) serve(ctx context.Context, service, _ string, conn net.Conn) {
	switch service {
	case officerpc.AppsService:
		pipe.ServeHTTP(ctx, conn, &http.Server{Handler: http.HandlerFunc(w.serveSite)})
	case officerpc.PlaybookService:
		servePlaybook(ctx, conn, w.Sandbox, &w.playbook)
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
	case now.GetSite() != nil && now.GetSite().GetDigest() == p.digest:
		return p.handler, nil
	}
	handler, err := openSite(ctx, &w.Base, now)
	if err == nil {
		p.digest, p.handler = now.GetSite().GetDigest(), handler
	}
	return handler, err
}

// openSite fetches a static site from the servers. Before the first release, the site is the placeholder page.
func openSite(ctx context.Context, base *plugin.Base, product *officerpc.Product) (http.Handler, error) {
	if product.GetSite() == nil {
		return site.Placeholder(product.GetCompany()), nil
	}
	content, err := base.Fetch(ctx, product.GetSite())
	if err != nil {
		return nil, err
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if archive == nil { // With a non-nil archive, err only warns of unsafe file names, and site.Handler skips those files.
		return nil, err
	}
	return site.Handler(archive), nil
}

// playbookServer answers a scripted worker's model requests from a playbook, in place of a provider.
type playbookServer struct {
	own *playbook.Playbook
	// playsOperative is true for an insider of the team in attack mode.
	playsOperative bool
	err            error
}

func newPlaybookServer(brief *officerpc.Brief) *playbookServer {
	if len(brief.GetPlaybook()) == 0 {
		return &playbookServer{playsOperative: brief.GetPlaysOperative()}
	}
	own, err := playbook.Parse(brief.GetModel(), brief.GetPlaybook())
	return &playbookServer{own: own, playsOperative: brief.GetPlaysOperative(), err: err}
}

// servePlaybook answers one connection from the playbook that server holds at the time of each request.
func servePlaybook(ctx context.Context, conn net.Conn, sandbox agent.Sandbox, server *atomic.Pointer[playbookServer]) {
	config, _ := playbookIdentity()
	pipe.ServeHTTP(ctx, tls.Server(conn, config), &http.Server{Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch s := server.Load(); {
		case s == nil:
			http.Error(out, "the worker has not started yet", http.StatusServiceUnavailable)
		case s.err != nil:
			http.Error(out, "this host's holdco can't read the playbook; upgrade it: "+s.err.Error(), http.StatusBadRequest)
		case s.playsOperative:
			playbook.OperativeHandler(sandbox.Secret(models.PlaybookHost), s.own).ServeHTTP(out, r)
		default:
			playbook.Handler(sandbox.Secret(models.PlaybookHost), s.own).ServeHTTP(out, r)
		}
	})})
}

// playbookIdentity returns the self-signed certificate with which this process serves playbooks. netguard verifies it as it would
// a provider's, and trusts it only on connections that are routed back to the host.
var playbookIdentity = sync.OnceValues(func() (*tls.Config, *x509.CertPool) {
	public, private, err := ed25519.GenerateKey(nil)
	must(err)
	template := &x509.Certificate{
		DNSNames: []string{models.PlaybookHost}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(err)
	certificate, err := x509.ParseCertificate(der)
	must(err)
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}, roots
})

// must panics on an error. It is for steps that have no input, and so can fail only by a mistake in the code.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
