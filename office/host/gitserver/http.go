package gitserver

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"holdco/internal/pipe"
	"holdco/office"
	"holdco/office/host/internal/spool"
)

const (
	uploadPack  = "upload-pack"
	receivePack = "receive-pack"
	// recheckInterval is how long a download goes on before its grant is looked up again.
	recheckInterval = time.Second
)

// Serve speaks git's smart HTTP on conn until conn or ctx ends, and closes it. worker is the worker whose sandbox made conn.
func (g *Git) Serve(ctx context.Context, conn net.Conn, worker string) {
	pipe.ServeHTTP(ctx, conn, &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.serveHTTP(w, r, worker) }),
		ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout,
	})
}

// request is one HTTP request of a worker.
type request struct {
	*Git
	w      http.ResponseWriter
	http   *http.Request
	worker string
}

func (g *Git) serveHTTP(w http.ResponseWriter, r *http.Request, worker string) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	w.Header().Set("Cache-Control", "no-store")
	if err := (request{g, w, r, worker}).route(ctx); err != nil {
		refused := asRefusal(err)
		if refused.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		}
		http.Error(w, refused.Error(), refused.status)
	}
}

func (g *Git) addRequests(worker string, change int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.requests[worker] += change
	return g.requests[worker]
}

// asRefusal turns any error into a refusal for the worker, hiding the text of the host's own errors.
func asRefusal(err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	rule := "the firm's git is out of service"
	if exit, ok := errors.AsType[*exitError](err); ok {
		rule += " (" + exit.Error() + ")"
	}
	return &refusal{http.StatusServiceUnavailable, rule, "Nothing was changed; try again in a moment"}
}

func (r request) route(ctx context.Context) error {
	defer r.addRequests(r.worker, -1)
	if r.addRequests(r.worker, 1) > maxRequests {
		return &refusal{http.StatusTooManyRequests, fmt.Sprintf("git serves %d of a worker's requests at once", maxRequests),
			"Let the others finish, and try again"}
	}
	switch r.http.Method + " " + r.http.URL.Path + "?" + r.http.URL.Query().Get("service") {
	case "GET " + Path + "/info/refs?git-" + uploadPack:
		return r.advertise(ctx, uploadPack)
	case "GET " + Path + "/info/refs?git-" + receivePack:
		return r.advertise(ctx, receivePack)
	case "POST " + Path + "/git-" + uploadPack + "?":
		return r.post(ctx, uploadPack, r.fetch)
	case "POST " + Path + "/git-" + receivePack + "?":
		return r.post(ctx, receivePack, r.push)
	}
	return &refusal{http.StatusNotFound, "this host serves one repository, " + Path + ", and only to git", `Run git clone "$GIT_URL"`}
}

// level returns the worker's level of access. It asks the office each time, so that a revocation applies at once.
func (r request) level(ctx context.Context) (string, error) {
	if _, password, _ := r.http.BasicAuth(); password != "" { // The user name is ignored: the connection identifies the worker.
		if level, err := r.office.Authorize(ctx, r.worker, password); !errors.Is(err, ErrWrongPassword) {
			return level, err
		}
	}
	return "", &refusal{http.StatusUnauthorized, "git takes your own password, from your own sandbox",
		`It is set up for you: use "$GIT_URL" as it is, with no other credentials`}
}

// authorize checks that the worker's grant covers a service: uploadPack, which reads, or receivePack, which writes.
func (r request) authorize(ctx context.Context, service string) error {
	switch level, err := r.level(ctx); {
	case err != nil:
		return err
	case service == receivePack && !covers(level, levelWrite):
		refused := r.missingGrant("pushing", level, levelWrite)
		r.office.PushRefused(ctx, office.PushRefused{Worker: r.worker, Reason: refused.rule})
		return refused
	case !covers(level, levelRead):
		return r.missingGrant("cloning or fetching", level, levelRead)
	}
	return nil
}

// advertise lists the refs. It always uses version 0 of git's protocol, in which this is the only request that lists refs. In
// version 2 a fetch can list them too, so a slow download would have to hold refLock, and would delay pushes.
func (r request) advertise(ctx context.Context, service string) error {
	if err := r.authorize(ctx, service); err != nil {
		return err
	}
	var refs []byte
	err := r.withRefLock(ctx, func() (err error) {
		refs, err = r.repo.output(ctx, nil, service, "--stateless-rpc", "--advertise-refs", repoDir)
		return err
	})
	if err == nil {
		r.reply(service+"-advertisement", packet("# service=git-"+service+"\n")+flushPacket+string(refs))
	}
	return err
}

func (r request) reply(kind, body string) {
	r.w.Header().Set("Content-Type", "application/x-git-"+kind)
	_, _ = io.WriteString(r.w, body) // A worker that has hung up needs no answer.
}

// post authorizes a request for a service, and passes its unpacked body to handle.
func (r request) post(ctx context.Context, service string, handle func(context.Context, io.Reader) error) error {
	if err := r.authorize(ctx, service); err != nil {
		return err
	}
	if r.http.Header.Get("Content-Encoding") != "gzip" {
		return handle(ctx, r.http.Body)
	}
	body, err := gzip.NewReader(r.http.Body)
	if err != nil {
		return malformed(err)
	}
	return handle(ctx, body)
}

func malformed(err error) *refusal {
	return &refusal{http.StatusBadRequest, "the request is not one that git would send: " + err.Error(), "Use the git program"}
}

func (r request) fetch(ctx context.Context, body io.Reader) error {
	// The request is spooled first, because Go's HTTP server stops reading a request once its response has begun.
	wants, err := spool.Copy(body, maxFetchRequest)
	if err != nil {
		return malformed(err)
	}
	defer wants.Close()
	r.w.Header().Set("Content-Type", "application/x-git-"+uploadPack+"-result")
	out := &download{w: r.w, checked: time.Now(), check: func() error { return r.authorize(ctx, uploadPack) }}
	if err := r.repo.git(ctx, wants, out, uploadPack, "--stateless-rpc", repoDir); err != nil && !out.begun {
		return err
	}
	return nil // The worker's git notices by itself that a pack is cut short.
}

// download is a writer that checks the worker's grant every recheckInterval, and fails once the grant is gone.
type download struct {
	w       io.Writer
	check   func() error
	checked time.Time
	begun   bool
}

func (d *download) Write(p []byte) (int, error) {
	if time.Since(d.checked) >= recheckInterval {
		if err := d.check(); err != nil {
			return 0, err
		}
		d.checked = time.Now()
	}
	d.begun = true
	return d.w.Write(p)
}
