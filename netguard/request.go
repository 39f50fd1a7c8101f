package netguard

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"holdco/netguard/internal/scrub"
	"holdco/policy"
	"holdco/record"
)

// exchange is one intercepted request, with its reply.
type exchange struct {
	*flow
	w     http.ResponseWriter
	r     *http.Request
	path  string // as policy.CanonicalPath returns it
	query string
	about record.Traffic
	// unmetered is set for a worker's request that may spend tokens which netguard can't count.
	unmetered bool
	// held is set for a model request whose reply will wait for the Monitor.
	held bool

	// These fields are set once the request is allowed.
	permit          *permit
	decision        policy.Decision
	header          http.Header // the header to send upstream, with the real secrets in it
	secretSpellings []string    // the forms of secrets to scrub from the reply
}

// methodOverrides are the headers with which many servers let a request replace its method. Rules must allow those methods too.
var methodOverrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// pathOverrides are the headers that replace a request's path or host. They are meant for proxies, and netguard removes them.
var pathOverrides = []string{"X-Original-Url", "X-Rewrite-Url", "X-Forwarded-Host", "X-Host", "Forwarded"}

func deleteHeaders(h http.Header, names ...string) {
	for _, name := range names {
		h.Del(name)
	}
}

// handle serves one intercepted request. It passes a request for a model API to serveModel, and checks and forwards any other.
func (f *flow) handle(w http.ResponseWriter, r *http.Request) {
	l := f.link
	x := &exchange{flow: f, w: w, r: r, query: r.URL.RawQuery}
	x.about = record.Traffic{EventKind: record.KindHTTP, Host: f.dest.host, Port: new(f.dest.port), Method: r.Method, Path: new(r.URL.EscapedPath())}
	if n := f.interception.errorReply; n != nil {
		w.Header().Set("Connection", "close")
		if f.modelFailure != nil {
			x.reportUnreachable(f.modelDecision, f.modelFailure, n)
		} else {
			n.write(w, r)
		}
		return
	}
	if !l.requests.TryAcquire(1) {
		l.recorder.drop("requests", x.authority(), 1)
		tooManyRequests.write(w, r)
		return
	}
	defer l.requests.Release(1)
	// The request is checked and recorded even if the guest hangs up during this wait.
	l.recorder.waitForRateLimit(l.ctx)
	defer func() { l.releasePermit(x.permit) }()
	if d, bad := x.readTarget(); bad {
		x.refuse(d)
	} else if l.rules.Load().isModel(f.dest) {
		x.serveModel()
	} else if x.allow(x.refuseIfModelAPI) {
		x.forward()
	}
}

var tooManyRequests = &errorReply{http.StatusTooManyRequests, "Holdco: this sandbox is making too many requests; try again shortly."}

// readTarget sets the request's canonical path. It refuses a request that is malformed, or is for another host than its
// connection.
func (x *exchange) readTarget() (d policy.Decision, bad bool) {
	r := x.r
	if r.Method == http.MethodConnect || r.URL.Opaque != "" || r.URL.User != nil {
		return policy.Refuse("malformed", "a request must be for a path on %s; tunnels are not opened", x.dest.host), true
	}
	if r.Method != strings.ToUpper(r.Method) {
		return policy.Refuse("malformed", "a method must be in capitals"), true
	}
	if host, port, err := splitHost(cmp.Or(r.Host, x.dest.host)); err != nil || host != x.dest.host || port != 0 && port != x.dest.port {
		return policy.Refuse("host-mismatch", "the request is for %.80q, but its connection is to %s", r.Host, x.authority()), true
	}
	var err error
	if x.path, err = policy.CanonicalPath(cmp.Or(escapedPath(r.URL), "/")); err != nil {
		return policy.Refuse("malformed", "%v", err), true
	}
	x.about.Path = new(x.path)
	return d, false
}

// escapedPath returns u's path with the guest's own escapes intact. URL.EscapedPath re-encodes the decoded path if it finds any
// byte that should have been escaped, and so turns %2F into a slash.
func escapedPath(u *url.URL) string {
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	var b strings.Builder
	for _, c := range []byte(u.RawPath) {
		if c <= ' ' || c >= 0x7f || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			b.WriteString(url.PathEscape(string([]byte{c})))
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

// refuseIfModelAPI is the extra check for an ordinary request, whose tokens are not counted. It refuses the request if, while the
// request runs, new settings list its host as a model API.
func (x *exchange) refuseIfModelAPI(r *ruleset, _ time.Time) (policy.Decision, bool) {
	return policy.Refuse("intercept", "%s is now a model API; send the request again", x.dest.host), r.isModel(x.dest)
}

// allow checks the request against the policy. If it is allowed, allow registers a permit and inserts the secrets; otherwise it
// sends the refusal and returns false. The parameter named also is a further check by the caller, which returns true to refuse.
func (x *exchange) allow(also func(*ruleset, time.Time) (policy.Decision, bool)) bool {
	methods := []string{x.r.Method}
	for _, name := range methodOverrides {
		methods = append(methods, x.r.Header.Values(name)...)
	}
	methods = append(methods, x.r.URL.Query()["_method"]...)
	header, used := x.r.Header.Clone(), x.link.rules.Load().placeholdersIn(x.r.Header)
	x.permit = &permit{flow: x.flow, about: x.about}
	x.permit.decide = func(r *ruleset, now time.Time) (d policy.Decision) {
		for i := len(methods) - 1; i >= 0; i-- {
			d = r.decide(x.dest, func(t policy.Target) policy.Decision { return r.policy.Request(t, methods[i], x.path, now) })
			if d.Action != policy.Allow {
				return d
			}
		}
		if refusal, refused := r.checkSecrets(used, x.dest, x.isTLS(), methods); refused {
			return refusal
		}
		if refusal, refused := also(r, now); refused {
			return refusal
		}
		return d
	}
	if len(methods) > 4 {
		x.refuse(policy.Refuse("malformed", "the request names too many methods"))
		return false
	}
	d, r := x.link.issuePermit(x.permit)
	if d.Action != policy.Allow {
		x.refuse(d)
		return false
	}
	deleteHeaders(header, pathOverrides...)
	x.decision, x.header = d, header
	x.about.Secrets, x.secretSpellings = r.insertSecrets(header, used, x.dest)
	if len(x.secretSpellings) > 0 {
		// Ask for an uncompressed reply, because secrets can't be found and overwritten in compressed data.
		header.Set("Accept-Encoding", "identity")
		deleteHeaders(header, "Sec-Websocket-Extensions", "Grpc-Accept-Encoding")
	}
	return true
}

func (x *exchange) refuse(d policy.Decision) {
	n := x.link.refusal(x.dest, d)
	x.link.recorder.decision(d, x.about)
	x.link.recorder.ask(d, x.dest.host, x.dest.port)
	n.write(x.w, x.r)
}

// authority returns the destination in the form of a Host header.
func (x *exchange) authority() string {
	if x.isTLS() && x.dest.port == 443 || !x.isTLS() && x.dest.port == 80 {
		return x.dest.host
	}
	return net.JoinHostPort(x.dest.host, strconv.Itoa(x.dest.port))
}

// url returns the URL to forward to: the host and path that the policy checked, with the guest's query.
func (x *exchange) url() *url.URL {
	u := &url.URL{Scheme: "http", Host: x.authority(), RawPath: x.path, RawQuery: x.query, ForceQuery: x.r.URL.ForceQuery}
	u.Path, _ = url.PathUnescape(x.path)
	if x.isTLS() {
		u.Scheme = "https"
	}
	return u
}

// flushInterval lets the header and the body of a short reply leave in one write. A reply of unknown length, such as a stream of
// events, is flushed at once.
const flushInterval = time.Millisecond

// forward records an allowed request, sends it on, and streams both bodies.
func (x *exchange) forward() {
	x.link.recorder.decision(x.decision, x.about)
	ctx, cancel := context.WithCancel(context.WithoutCancel(x.r.Context()))
	defer cancel()
	defer context.AfterFunc(x.ctx, cancel)()
	defer context.AfterFunc(x.r.Context(), func() {
		if x.r.ProtoMajor == 1 { // The guest may only have half-closed its connection.
			x.whenIdle(ctx, cancel)
		}
		cancel()
	})()
	in, transport := x.r.WithContext(ctx), x.interception.transport
	in.Header = x.header
	// Any upgrade other than WebSocket could carry HTTP requests that netguard doesn't check.
	if strings.EqualFold(in.Header.Get("Upgrade"), "websocket") {
		transport = x.interception.upgrades
		defer transport.CloseIdleConnections()
	} else {
		in.Header.Del("Upgrade")
	}
	_ = http.NewResponseController(x.w).EnableFullDuplex() // HTTP/2 is always full duplex
	proxy := httputil.ReverseProxy{
		Transport: transport, FlushInterval: flushInterval, BufferPool: buffers, ErrorLog: x.link.httpServer.ErrorLog,
		Rewrite:        func(p *httputil.ProxyRequest) { p.Out.URL, p.Out.Host = x.url(), "" },
		ModifyResponse: x.scrubReply,
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			x.noteFailure(x.scrubError(err))
			unreachableReply(x.dest, err).write(w, r)
		},
	}
	proxy.ServeHTTP(&scrubbingWriter{x.w, x.secretSpellings}, in)
	scrubHeader(x.w.Header(), x.secretSpellings) // By now the header map also holds the trailers.
}

// scrubReply overwrites secrets in a reply's header and body.
func (x *exchange) scrubReply(reply *http.Response) error {
	reply.Header.Del("Alt-Svc") // This header would make the guest try QUIC.
	if len(x.secretSpellings) == 0 {
		return nil
	}
	scrubHeader(reply.Header, x.secretSpellings)
	if tunnel, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		reply.Body = struct {
			io.Reader
			io.WriteCloser
		}{scrub.Reader(tunnel, x.secretSpellings), tunnel}
		return nil
	}
	if err := decodeReply(reply); err != nil {
		return err
	}
	reply.Body = readCloser{scrub.Reader(reply.Body, x.secretSpellings), reply.Body.Close}
	return nil
}

// scrubbingWriter overwrites secrets in each header that is written, including those of 1xx replies.
type scrubbingWriter struct {
	http.ResponseWriter
	secretSpellings []string
}

func (w *scrubbingWriter) WriteHeader(status int) {
	h := w.Header()
	scrubHeader(h, w.secretSpellings)
	if _, ok := h["Content-Type"]; !ok {
		h["Content-Type"] = nil // Otherwise net/http would guess a content type.
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *scrubbingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
