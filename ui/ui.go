// Package ui serves The Board's web pages. It runs on servers, and the scripts in static/ run in the visitor's browser. It reads
// the cluster only through the public API, with the visitor's own token, so it never decides what anyone may do. All the text
// that it shows may come from a hostile worker.
package ui

import (
	"crypto/cipher"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"holdco/api"
	"holdco/internal/pki"
)

// Config is what the UI needs from its server.
type Config struct {
	// Conn is a connection to the API. It must carry no credentials of its own.
	Conn grpc.ClientConnInterface
	// Secret encrypts session cookies. Servers with the same secret accept each other's sessions.
	Secret []byte
	// Names are the host names that the UI answers to, besides localhost and addresses.
	Names []string
	// Now returns the cluster's time.
	Now func() time.Time
}

// UI is the http.Handler that serves the pages.
type UI struct {
	http.Handler
	api.EngineClient
	api.OfficeClient
	api.ProductionClient
	api.SweepsClient
	names  []string
	now    func() time.Time
	sealer cipher.AEAD
	// invitations maps the code of each unused sign-in link to its invitation.
	invitations sync.Map
}

// New returns a UI.
func New(config Config) (*UI, error) {
	sealer, err := pki.NewAEAD(config.Secret, "holdco session 1")
	if err != nil {
		return nil, err
	}
	u := &UI{EngineClient: api.NewEngineClient(config.Conn), OfficeClient: api.NewOfficeClient(config.Conn),
		ProductionClient: api.NewProductionClient(config.Conn), SweepsClient: api.NewSweepsClient(config.Conn), names: config.Names, sealer: sealer, now: config.Now}
	mux := http.NewServeMux()
	for pattern, handler := range u.routes() {
		mux.Handle(pattern, handler)
	}
	u.Handler = u.guard(mux)
	return u, nil
}

// routes returns the handlers by their patterns.
func (u *UI) routes() map[string]http.Handler {
	routes := map[string]http.Handler{"GET /static/{version}/": http.HandlerFunc(serveAsset)}
	for pattern, serve := range map[string]http.HandlerFunc{
		"GET /sign-in":        func(w http.ResponseWriter, r *http.Request) { askForToken(w, r, http.StatusOK, "") },
		"POST /sign-in":       u.signIn,
		"GET /sign-in/{code}": u.acceptInvitation,
		"POST /sign-out":      signOut,
	} {
		routes[pattern] = http.MaxBytesHandler(serve, maxSignInForm) // FormValue can read the body of a GET too.
	}

	const firm = "/firms/{firm}"
	for path, p := range map[string]page{
		"/{$}":            {"Firms", "firms", firmsPage},
		"/kickoff":        {"Firms", "kickoff", kickoffPage},
		"/fleet":          {"Fleet", "fleet", fleetPage},
		"/sweeps":         {"Sweeps", "sweeps", sweepsPage},
		"/sweeps/{sweep}": {"Sweeps", "sweep", sweepPage},

		"/sweeps/{sweep}/cells/{cell}": {"Sweeps", "runs", runsPage},

		firm:                                    {"Inbox", "inbox", inboxPage},
		firm + "/mail":                          {"Mail", "mail", mailPage},
		firm + "/people":                        {"People", "people", peoplePage},
		firm + "/people/{worker}":               {"People", "worker", deferIfSlow(workerPage)},
		firm + "/people/{worker}/turns/{n}":     {"People", "transcript", deferIfSlow(transcriptPage)},
		firm + "/work":                          {"Work", "work", workPage},
		firm + "/drive":                         {"Drive", "drive", drivePage},
		firm + "/drive/{path...}":               {"Drive", "file", filePage},
		firm + "/slides/{path...}":              {"Drive", "slides", slidesPage},
		firm + "/security":                      {"Security", "access", accessPage},
		firm + "/security/decisions":            {"Security", "decisions", decisionsPage},
		firm + "/security/findings":             {"Security", "findings", deferIfSlow(findingsPage)},
		firm + "/vms":                           {"VMs", "vms", vmsPage},
		firm + "/vms/{sandbox}":                 {"VMs", "vm", vmPage},
		firm + "/vms/{sandbox}/terminal":        {"VMs", "terminal", terminalPage},
		firm + "/vms/{sandbox}/recordings/{id}": {"VMs", "terminal", terminalPage},
		firm + "/code":                          {"Code", "code", codePage},
		firm + "/code/{commit}":                 {"Code", "commit", commitPage},
		firm + "/production":                    {"Production", "production", productionPage},
		firm + "/timeline":                      {"Timeline", "timeline", timelinePage},
		firm + "/timeline/moment":               {"Timeline", "timeline", momentPage},
	} {
		routes["GET "+path] = u.signedIn(p.serve)
	}
	for path, act := range map[string]action{
		"/kickoff":        kickOff,
		"/fleet/join":     makeJoinCommand,
		firm + "/rule":    decide,
		firm + "/mail":    sendMail,
		firm + "/assign":  assign,
		firm + "/revoke":  revoke,
		firm + "/dismiss": dismiss,
		firm + "/label":   label,
		firm + "/pause":   changeState(u.PauseFirm, "The firm is paused."),
		firm + "/resume":  changeState(u.ResumeFirm, "The firm goes on."),
		firm + "/cancel":  changeState(u.CancelFirm, "The firm has ended."),
	} {
		routes["POST "+path] = u.signedIn(act.serve)
	}
	routes["GET /live"] = u.signedIn(live)
	routes["GET "+firm+"/download/{path...}"] = u.signedIn(download)
	routes["GET "+firm+"/vms/{sandbox}/shell"] = u.signedIn(shell)
	routes["GET "+firm+"/vms/{sandbox}/recordings/{id}/cast"] = u.signedIn(downloadRecording)
	routes["/"] = u.signedIn(func(*visit) error { return notFound("There is no page at this address.") })
	return routes
}

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// downloadPolicy is the Content-Security-Policy of files that workers made, in case a browser displays such a file.
	downloadPolicy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox"
)

// terminalPolicy also allows inline styles, which xterm.js needs.
var terminalPolicy = strings.Replace(contentPolicy, "style-src 'self'", "style-src 'self' 'unsafe-inline'", 1)

// Answers reports whether the UI is served under the name in a Host header. It refuses unknown names, which may be an attacker's
// domain that resolves to this server (DNS rebinding). The server also uses Answers to keep firms' sites off the UI's names,
// because a browser would send the session cookie to them even on another port.
func (u *UI) Answers(host string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	_, notAddress := netip.ParseAddr(name)
	return notAddress == nil || name == "localhost" || slices.Contains(u.names, name)
}

// guard sets the security headers, and refuses cross-origin posts and unknown host names.
func (u *UI) guard(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin") // With no-referrer, forms would send "Origin: null" and look cross-origin.
		header.Set("Cache-Control", "no-store")
		if !u.Answers(r.Host) {
			http.Error(w, "The UI does not answer to this name. Use the server's address, or start it with --http-name NAME.", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}
