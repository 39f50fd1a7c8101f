package kubegateway

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"holdco/internal/pipe"
	"holdco/office/guestcmd"
)

// maxConnections is how many connections one worker may have open to the API.
const maxConnections = 64

// levels lists the levels of a grant from lowest to highest. "" is no grant.
var levels = []string{"", "read", "write", levelAdmin}

// discardLog is the proxies' error log, so that a worker or a visitor can't fill the host's log.
var discardLog = log.New(io.Discard, "", 0)

// apiUse is a worker's request to the Kubernetes API that changed something, ran something in a pod, or was refused for lack of a grant.
type apiUse struct {
	Worker        string
	Prod, Allowed bool
	// Method and Object say what the request did, such as "PATCH" and "deployments/site".
	Method, Object string
	// Text is the printable part of the start of the request's body. It is empty for a Secret.
	Text string
}

// gateway proxies workers' requests to the Kubernetes API. It identifies a worker by the sandbox that a connection came from, and
// adds that worker's token to each request. So no token is ever in a guest, where it could be passed to a pod or a colleague, and
// no connection outlasts its grant.
type gateway struct {
	plugin *kubePlugin

	mu     sync.Mutex
	levels map[string]string
	open   map[*connection]bool
}

type connection struct {
	worker string
	end    func()
}

// setLevels sets each worker's level of access. It closes the connections of every worker whose level has dropped.
func (g *gateway) setLevels(now map[string]string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.open {
		if slices.Index(levels, now[c.worker]) < slices.Index(levels, g.levels[c.worker]) {
			c.end()
		}
	}
	g.levels = maps.Clone(now)
}

// serve answers a worker's requests on conn, and closes conn when the worker hangs up, ctx ends or the worker's level drops.
func (g *gateway) serve(ctx context.Context, conn net.Conn, worker string) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	admitted, leave := g.admit(&connection{worker, func() { cancel(); conn.Close() }})
	defer leave()
	pipe.ServeHTTP(ctx, conn, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admitted {
			w.Header().Set("Connection", "close")
			refuse(w, http.StatusTooManyRequests, "you have all the connections to the cluster that a worker may; end some watches and port-forwards")
			return
		}
		g.serveHTTP(w, r, worker)
	})})
}

func (g *gateway) admit(c *connection) (admitted bool, leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	others := 0
	for other := range g.open {
		if other.worker == c.worker {
			others++
		}
	}
	g.open[c] = true
	return others < maxConnections, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.open, c)
	}
}

func (g *gateway) level(worker string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.levels[worker]
}

func (g *gateway) serveHTTP(w http.ResponseWriter, r *http.Request, worker string) {
	level := g.level(worker)
	if level == "" {
		refuse(w, http.StatusForbidden, "you hold no grant on the cluster; ask for the resource cluster with request_access")
		return
	}
	unavailable := func(w http.ResponseWriter, _ *http.Request, _ error) {
		refuse(w, http.StatusServiceUnavailable, "the firm's cluster does not answer; try again in a moment")
	}
	c := g.plugin.awaitNode(r.Context())
	if c == nil {
		unavailable(w, r, nil)
		return
	}
	token, err := c.token(r.Context(), accountOf(worker, level))
	if err != nil {
		unavailable(w, r, err)
		return
	}
	text := bodyText(r)
	proxy := httputil.ReverseProxy{Transport: c.anonymous, FlushInterval: -1, ErrorLog: discardLog, ErrorHandler: unavailable,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "https", guestcmd.KubeAPI
			p.Out.Header.Set("Authorization", "Bearer "+token)
		},
		ModifyResponse: func(response *http.Response) error {
			if use, ok := useOf(r, level, response.StatusCode); ok {
				use.Worker = worker
				if !strings.HasPrefix(use.Object, "secrets") {
					use.Text = text
				}
				g.plugin.recordUse(r.Context(), use) // The use is recorded before the worker gets its response.
			}
			return nil
		}}
	proxy.ServeHTTP(w, r)
}

// bodyText returns the printable parts of the start of a request's body, which may be JSON or Protobuf. The body can still be
// read.
func bodyText(r *http.Request) string {
	const most = 8 << 10
	// The body of a request into a pod may be a stream that waits for an answer, so reading it here could block.
	if parts := namespacedPath.FindStringSubmatch(path.Clean(r.URL.Path)); parts == nil || podAccessPath.MatchString(parts[2]) || r.ContentLength == 0 {
		return ""
	}
	start, _ := io.ReadAll(io.LimitReader(r.Body, most)) // If this fails, the proxy gets the same error when it reads the rest.
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return strings.Join(strings.FieldsFunc(string(start), func(c rune) bool { return c < ' ' || c > '~' }), " ")
}

var (
	namespacedPath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/watch)?/namespaces/(dev|prod)/(.+)`)
	// podAccessPath matches the requests that act inside a pod, whatever their method.
	podAccessPath = regexp.MustCompile(`^(pods|services)/[^/]+/(exec|attach|portforward|proxy)`)
)

// useOf describes a request to the Kubernetes API, and reports whether the request belongs in the record. It does if it changed something,
// if it acted inside a pod, or if it was forbidden because the worker's level of access (read, write or admin) is too low.
func useOf(r *http.Request, level string, status int) (apiUse, bool) {
	parts := namespacedPath.FindStringSubmatch(path.Clean(r.URL.Path))
	if parts == nil {
		return apiUse{}, false
	}
	use := apiUse{Prod: parts[1] == prod, Allowed: status < http.StatusBadRequest, Method: r.Method, Object: parts[2][:min(len(parts[2]), 300)]}
	// A dry run changes nothing, and so is left out of the record. But Kubernetes ignores dryRun on an exec, and on a DELETE that has a
	// body, so a request into a pod and a DELETE are always recorded.
	acts := podAccessPath.MatchString(parts[2]) || r.Method != http.MethodGet && r.Method != http.MethodHead &&
		(!r.URL.Query().Has("dryRun") || r.Method == http.MethodDelete)
	if use.Allowed {
		return use, acts
	}
	// Record even a refused read in prod: `kubectl apply` reads an object first, and if that is refused it never sends the write.
	return use, status == http.StatusForbidden && (use.Prod && level != levelAdmin || acts && level == "read")
}

// refuse answers as the API would, so that kubectl shows the message.
func refuse(w http.ResponseWriter, code int32, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(meta.Status{TypeMeta: meta.TypeMeta{Kind: "Status", APIVersion: "v1"}, // A worker that has hung up needs no answer.
		Status: meta.StatusFailure, Code: code, Message: message})
}
