package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/coder/websocket"
)

// socket returns the status of a WebSocket's handshake, and its first message if there is one.
func (v *visitor) socket(path, origin string) (int, string) {
	v.t.Helper()
	conn, response, err := websocket.Dial(v.t.Context(), v.base+path, &websocket.DialOptions{ //nolint:bodyclose // Dial closes the body itself.
		HTTPHeader: http.Header{"Cookie": {v.cookie}, "Origin": {origin}},
	})
	if response == nil {
		v.t.Fatal(err)
	} else if err != nil {
		return response.StatusCode, ""
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	_, message, err := conn.Read(v.t.Context())
	check(v.t, err)
	return response.StatusCode, string(message)
}

func TestUISessions(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	first, _ := dev.fetch(http.MethodGet, dev.signInLink(), "")
	cookie, err := http.ParseSetCookie(first.Header.Get("Set-Cookie"))
	check(t, err)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Domain != "" || strings.Contains(cookie.Value, "holdco1") {
		t.Errorf("the cookie is %s", cookie)
	}
	if again, page := dev.fetch(http.MethodGet, dev.signInLink(), ""); again.Header.Get("Set-Cookie") != "" || !strings.Contains(page, "has been used") {
		t.Errorf("the link works twice: %s", again.Status)
	}
	admin := &visitor{dev.machine, dev.uiAddress(), cookie.Name + "=" + cookie.Value}
	contains(t, admin.page("/"), "Admin")
	if response, _ := admin.get("/v1/firms"); response.StatusCode != http.StatusUnauthorized {
		t.Errorf("the JSON API takes the cookie: %s", response.Status)
	}

	signIn := func(token, next string) (httpHead, string) {
		return dev.fetch(http.MethodPost, admin.base+"/sign-in", url.Values{"token": {token}, "next": {next}}.Encode(), "Content-Type", "application/x-www-form-urlencoded")
	}
	token := dev.holdco("token", "create", "--role", "viewer").ok()
	for bad, cause := range map[string]string{"x": "not a Holdco token", token[:40]: "damaged", dev.holdco("token", "create", "--role", "agent").ok(): "only lets a new agent join"} {
		if response, page := signIn(bad, ""); response.Header.Get("Set-Cookie") != "" || !strings.Contains(page, cause) || strings.Contains(page, bad+`"`) && len(bad) > 1 {
			t.Errorf("a bad token gives %s:\n%s", response.Status, page)
		}
	}
	for next, want := range map[string]string{"/fleet?from=50": "/fleet?from=50", "//away.example": "/", `/\away.example`: "/", "https://away.example": "/", "/a/..//away.example": "/away.example"} {
		if response, _ := signIn(" "+token+"\n", next); response.Header.Get("Location") != want {
			t.Errorf("signing in for %s leads to %q", next, response.Header.Get("Location"))
		}
	}

	signedOut := func(v *visitor) bool {
		response, _ := v.get("/fleet")
		return response.Header.Get("Location") == "/sign-in?next=%2Ffleet"
	}
	if !signedOut(&visitor{dev.machine, admin.base, admin.cookie[:len(admin.cookie)-4] + "AAAA"}) {
		t.Error("a changed cookie is let in")
	}
	for _, token := range decode[[]struct{ ID, Role string }](t, dev.holdco("token", "list", "--json").ok()) {
		if token.Role == "admin" {
			dev.holdco("token", "revoke", token.ID).ok()
		}
	}
	if !signedOut(admin) {
		t.Error("a session outlives its token")
	}
}

func TestUIGuards(t *testing.T) {
	t.Parallel()
	dev := local(t).dev("--http-name", "Board.Example")
	admin := dev.visitor(dev.uiAddress(), "--role", "admin")
	admin.post("/kickoff", kickoffForm)
	admin.awaitText(northwind, "Budget request")
	site := strings.TrimSuffix(dev.firm("northwind-post").SiteURL, "/")
	port := site[strings.LastIndex(site, ":"):]

	response, _ := admin.get("/")
	contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self'; style-src 'self';", "frame-ancestors 'none'")
	for name, want := range map[string]int{"localhost:1": 200, "[::1]:1": 200, "board.example": 200, "rebound.example": 421, "northwind-post.localhost": 421} {
		if response, _ := admin.get("/sign-in", "Host", name); response.StatusCode != want {
			t.Errorf("under the name %s, the UI gives %s", name, response.Status)
		}
	}
	// A firm's site is chosen by the first label of the Host header. So give firms names that match the first label of the UI's own
	// host names. Their sites must not be served under those host names, where they would receive the UI's session cookie.
	for firm, name := range map[string]string{"localhost": "localhost", "127": "127.0.0.1", "board": "board.example"} {
		admin.post("/kickoff", "name="+firm+"&"+kickoffForm)
		own, _ := dev.visit("http://" + firm + ".localhost" + port + "/")
		if shared, _ := dev.visit("http://" + name + port + "/"); own.StatusCode != http.StatusOK || shared.StatusCode != http.StatusNotFound {
			t.Errorf("the firm %s has %s at its own name, and %s at %s", firm, own.Status, shared.Status, name)
		}
	}

	const approve = "item=B1&decision=approve"
	for _, forged := range [][]string{{"Origin", site}, {"Origin", "null"}, {"Origin", "http://127.0.0.1" + port}, {"Sec-Fetch-Site", "same-site"}} {
		if r := admin.post(northwind+"/rule", approve, forged...); r.Status != http.StatusForbidden {
			t.Errorf("a form with %q gives %+v", forged, r)
		}
	}
	const shell = northwind + "/vms/alex/shell"
	for _, path := range []string{"/live", shell} {
		for origin, want := range map[string]int{admin.base: http.StatusSwitchingProtocols, site: http.StatusForbidden, "http://127.0.0.1" + port: http.StatusForbidden, "null": http.StatusForbidden} {
			if status, _ := admin.socket(path, origin); status != want {
				t.Errorf("%s from %s gives %d", path, origin, status)
			}
		}
	}

	viewer, other := dev.visitor(admin.base, "--role", "viewer"), dev.visitor(admin.base, "--role", "board", "--firm", "board")
	for path, page := range viewer.crawl("/", "/kickoff") {
		if strings.Contains(page, "data-send") {
			t.Errorf("%s offers a viewer a form", path)
		}
	}
	for _, v := range []*visitor{viewer, other} {
		for _, path := range []string{"rule", "mail", "assign", "revoke", "dismiss", "label", "pause", "resume", "cancel"} {
			if r := v.post(northwind+"/"+path, approve); r.Status != http.StatusForbidden {
				t.Errorf("%s gives %+v", path, r)
			}
		}
		if r, join := v.post("/kickoff", "name=new&"+kickoffForm), v.post("/fleet/join", ""); r.Status != http.StatusForbidden || join.Status != http.StatusForbidden {
			t.Errorf("a kickoff gives %+v, and a join command %+v", r, join)
		}
	}
	if _, said := viewer.socket(shell, admin.base); !strings.Contains(said, "the role viewer may not") {
		t.Errorf("a viewer's shell says %q", said)
	}
	for path, page := range other.crawl("/") {
		if strings.Contains(page, "northwind-post") {
			t.Errorf("%s shows another firm to a token for one", path)
		}
	}
	contains(t, admin.page(northwind), "Running", "item-B1")
}

func TestHTTPBeyondLoopback(t *testing.T) {
	t.Parallel()
	m := local(t)
	start := func(flags ...string) []string {
		return append(append([]string{"server", "init", "--name", "s"}, m.ports("server")...), flags...)
	}
	refuse := func(want string, flags ...string) {
		t.Helper()
		m.holdco(start(append(flags, "--data-dir", t.TempDir())...)...).refused(2, want)
	}
	refuse("--http-cert and --http-key, or --http-insecure", "--http", ":0")
	refuse("go together", "--http-cert", "cert.pem")
	refuse("no such file", "--http-cert", "cert.pem", "--http-key", "key.pem")
	refuse("no host name", "--http-name", "board.example:443")

	issuer := httptest.NewTLSServer(nil) // Only its certificate is used, which is for example.com.
	defer issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	check(t, err)
	server := m.node(dataDir(t), start(
		"--http-cert", write(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}))),
		"--http-key", write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))))...)
	server.stop()
	server = m.node(server.dir, "server", "run")
	token := server.holdco("token", "create", "--role", "viewer").ok()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+server.loggedAddress("http")+"/sign-in", strings.NewReader("token="+token))
	check(t, err)
	request.Host, request.Header = "example.com", http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}).RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	contains(t, response.Header.Get("Set-Cookie"), "__Host-holdco-session=", "Secure")
}
