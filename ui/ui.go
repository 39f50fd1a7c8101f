// Package ui serves The Board's web pages. It runs on servers, and the scripts in static/ run in the visitor's browser. It reads
// the cluster only through the public API, with the visitor's own token, so it never decides what anyone may do. All the text
// that it shows may come from a hostile worker.
package ui

import (
	"crypto/cipher"
	"net/http"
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
	// Now returns the cluster's time. If it is nil, the machine's clock is used.
	Now func() time.Time
}

// UI is an http.Handler.
type UI struct {
	api.EngineClient
	api.OfficeClient
	api.ProductionClient
	api.SweepsClient
	names   []string
	now     func() time.Time
	sealer  cipher.AEAD
	handler http.Handler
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
	if u.now == nil {
		u.now = time.Now
	}
	mux := http.NewServeMux()
	for pattern, handler := range u.routes() {
		mux.Handle(pattern, handler)
	}
	u.handler = u.guard(mux)
	return u, nil
}

func (u *UI) ServeHTTP(w http.ResponseWriter, r *http.Request) { u.handler.ServeHTTP(w, r) }

// routes returns the handlers by their patterns.
func (u *UI) routes() map[string]http.Handler {
	routes := map[string]http.Handler{"GET /static/{version}/": assets()}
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
		firm + "/pause":   pause,
		firm + "/resume":  resume,
		firm + "/cancel":  cancel,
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
