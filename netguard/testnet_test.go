package netguard

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"holdco/api"
	"holdco/policy"
	"holdco/record"
)

// testTimeout bounds every wait. A passing test never reaches it.
const testTimeout = 20 * time.Second

// testNet is the fixture of netguard's tests: a Link between a fake guest and a fake internet. Every socket in it is on loopback,
// since the link's resolver and dialler know only the fake servers that a test has set up.
type testNet struct {
	*testing.T
	guard    *Guard
	link     *Link
	hooks    Hooks
	settings Settings
	capture  *capture
	resolver net.Addr
	internet *CA // signs the fake servers' certificates

	mu      sync.Mutex
	changed chan struct{}
	hosts   map[string][]netip.Addr
	servers map[netip.AddrPort]string
	lookups []string
	dials   []netip.AddrPort
	records []detail
	asks    []string
}

func newTestNet(t *testing.T, options ...func(*testNet)) *testNet {
	t.Helper()
	t.Parallel()
	w := &testNet{
		T: t, internet: must(LoadOrCreateCA(t.TempDir())), changed: make(chan struct{}),
		hosts: map[string][]netip.Addr{}, servers: map[netip.AddrPort]string{},
	}
	w.guard = must(New(Config{CA: must(LoadOrCreateCA(t.TempDir())), Resolve: w.resolve, Dial: w.dialOut, Roots: pool(w.internet)}))
	w.guard.own.list = func() ([]net.Addr, error) {
		return []net.Addr{&net.IPNet{IP: net.ParseIP(hostAddress), Mask: net.CIDRMask(24, 32)}}, nil
	}
	w.hooks = Hooks{Record: w.addRecord, Ask: func(host string, port int) {
		w.locked(func() { w.asks = append(w.asks, fmt.Sprint(host, ":", port)) })
	}}
	for _, option := range options {
		option(w)
	}
	w.capture = &capture{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	udp := must(net.ListenPacket("udp", "127.0.0.1:0"))
	w.link, w.resolver = w.guard.Attach(w.capture, udp, w.hooks), udp.LocalAddr()
	t.Cleanup(func() { w.link.Close() })
	return w
}

// hostAddress is the public address that the tests pretend this host has.
const hostAddress = "192.0.2.77"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pool(cas ...*CA) *x509.CertPool {
	p := x509.NewCertPool()
	for _, ca := range cas {
		p.AppendCertsFromPEM(ca.PEM())
	}
	return p
}

func (w *testNet) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *testNet) resolve(_ context.Context, name string) (addrs []netip.Addr, err error) {
	w.locked(func() { w.lookups, addrs = append(w.lookups, name), w.hosts[name] })
	return addrs, nil
}

func (w *testNet) dialOut(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	var server string
	if w.locked(func() { w.dials, server = append(w.dials, to), w.servers[to] }); server == "" {
		return nil, syscall.ECONNREFUSED
	}
	return net.Dial("tcp", server)
}

// detail is an event's detail as JSON decodes it, with the event's kind under the key "kind".
type detail = map[string]any

func (w *testNet) addRecord(event record.Detail) {
	converted, _ := record.ToStruct(event)
	kind, d := event.Kind(), converted.AsMap()
	if d["omitted"] != nil {
		w.Errorf("a %s record can't be stored: %v", kind, d)
	}
	if text := fmt.Sprint(d); strings.Contains(text, realKey) {
		w.Errorf("a %s record holds the secret: %s", kind, text)
	}
	d["kind"] = kind
	w.locked(func() { w.records = append(w.records, d) })
}

// setRules puts w.settings in force with rules spelled like "allow example.com:443 GET,PUT /a/**".
func (w *testNet) setRules(lines ...string) {
	w.settings.Policy = must(policy.Compile([]policy.Layer{{Name: "test", Rules: parseRules(lines...)}}, policy.Options{}))
	w.link.Update(w.settings)
}

func parseRules(lines ...string) (rules []*api.Rule) {
	for _, line := range lines {
		words := strings.Fields(line)
		r := &api.Rule{Id: line, Action: words[0], Net: words[1]}
		for _, word := range words[2:] {
			if word[0] == '/' {
				r.Paths = append(r.Paths, word)
			} else {
				r.Methods = strings.Split(word, ",")
			}
		}
		rules = append(rules, r)
	}
	return rules
}

// setAddresses makes a name resolve to addresses.
func (w *testNet) setAddresses(name string, addrs ...string) {
	w.locked(func() {
		w.hosts[name] = nil
		for _, addr := range addrs {
			w.hosts[name] = append(w.hosts[name], netip.MustParseAddr(addr))
		}
	})
}

// listen returns the listener of a fake server at NAME:PORT, and its pretend address. It gives the name an address if needed.
func (w *testNet) listen(hostPort string) (net.Listener, netip.AddrPort) {
	name, port, _ := splitHost(hostPort)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	w.Cleanup(func() { listener.Close() })
	var at netip.AddrPort
	w.locked(func() {
		if w.hosts[name] == nil {
			w.hosts[name] = []netip.Addr{netip.AddrFrom4([4]byte{203, 0, 113, byte(len(w.hosts) + 1)})}
		}
		at = netip.AddrPortFrom(w.hosts[name][0], uint16(port))
		w.servers[at] = listener.Addr().String()
	})
	return listener, at
}

// serverTLS returns a config with a certificate for one name, whichever name the client asks for.
func (w *testNet) serverTLS(name string, protocols ...string) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{*must(w.internet.leaf(name))}, NextProtos: protocols}
}

// site sets up a fake web site with HTTPS on port 443 and HTTP on port 80, and returns its address.
func (w *testNet) site(name string, h http.HandlerFunc) netip.Addr {
	plain, at := w.listen(name + ":80")
	secure, _ := w.listen(name + ":443")
	w.serveHTTP(plain, h)
	w.serveHTTP(tls.NewListener(secure, w.serverTLS(name, "h2", "http/1.1")), h)
	return at.Addr()
}

func (w *testNet) serveHTTP(listener net.Listener, h http.HandlerFunc) {
	server := &http.Server{Handler: h, ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	w.Cleanup(func() { server.Close() })
	go func() { _ = server.Serve(listener) }()
}

// serveTCP sets up a fake TCP server, which calls serve for each connection and then closes the connection.
func (w *testNet) serveTCP(hostPort string, serve func(*net.TCPConn)) netip.AddrPort {
	listener, at := w.listen(hostPort)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
	return at
}

// echoRequest replies with the request's method, host and URI.
func echoRequest(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, "%s %s%s", r.Method, r.Host, r.RequestURI)
}

// capture is a listener that imitates package capture. It remembers the address that the guest dialled for each connection.
type capture struct {
	net.Listener
	mu           sync.Mutex
	destinations sync.Map
}

type captured struct {
	*net.TCPConn
	to netip.AddrPort
}

func (c captured) OriginalDestination() netip.AddrPort { return c.to }

func (c *capture) Accept() (net.Conn, error) {
	conn, err := c.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	to, _ := c.destinations.LoadAndDelete(conn.RemoteAddr().String())
	meant, _ := to.(netip.AddrPort)
	return captured{conn.(*net.TCPConn), meant}, nil
}

func (w *testNet) query(name string, kind uint16) *dns.Msg {
	w.Helper()
	client := dns.Client{Timeout: testTimeout}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), kind).SetEdns0(1232, false), w.resolver.String())
	if err != nil {
		w.Errorf("looking up %s: %v", name, err)
		return new(dns.Msg)
	}
	return reply
}

// dial connects as the guest would, resolving a name first.
func (w *testNet) dial(_ context.Context, _, hostPort string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(hostPort)
	if err != nil {
		name, port, _ := splitHost(hostPort)
		reply := w.query(name, dns.TypeA)
		if len(reply.Answer) == 0 {
			return nil, fmt.Errorf("%s: %s", name, dns.RcodeToString[reply.Rcode])
		}
		addr, _ := netip.AddrFromSlice(reply.Answer[0].(*dns.A).A.To4())
		to = netip.AddrPortFrom(addr, uint16(port))
	}
	w.capture.mu.Lock()
	defer w.capture.mu.Unlock()
	conn, err := net.Dial("tcp", w.capture.Addr().String())
	if err != nil {
		return nil, err
	}
	w.capture.destinations.Store(conn.LocalAddr().String(), to)
	w.Cleanup(func() { conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(testTimeout))
}

func (w *testNet) connect(hostPort string) *net.TCPConn {
	w.Helper()
	conn, err := w.dial(w.Context(), "tcp", hostPort)
	if err != nil {
		w.Fatalf("connecting to %s: %v", hostPort, err)
	}
	return conn.(*net.TCPConn)
}

// guestTLS returns a client config that trusts what a guest does: the fake internet's CA, and netguard's CA.
func (w *testNet) guestTLS(name string) *tls.Config {
	return &tls.Config{ServerName: name, RootCAs: pool(w.internet, w.guard.config.CA)}
}

func (w *testNet) client(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: w.dial, TLSClientConfig: w.guestTLS(""), ForceAttemptHTTP2: http2, DisableCompression: true,
	}}
}

// bothVersions runs a test twice, each time in a new testNet: with an HTTP/1.1 client, and with an HTTP/2 client.
func bothVersions(t *testing.T, test func(*testNet, *http.Client), options ...func(*testNet)) {
	t.Parallel()
	for name, http2 := range map[string]bool{"HTTP1": false, "HTTP2": true} {
		t.Run(name, func(t *testing.T) {
			w := newTestNet(t, options...)
			test(w, w.client(http2))
		})
	}
}

// request builds a request from a line like "GET https://example.com/", and headers like "Name: value".
func request(call, body string, headers ...string) *http.Request {
	method, url, _ := strings.Cut(call, " ")
	r := must(http.NewRequest(method, url, strings.NewReader(body)))
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			r.Host = value
		} else {
			r.Header.Add(name, value)
		}
	}
	return r
}

// openReply is a reply whose body is still open. The test's cleanup closes it.
type openReply struct{ *http.Response }

func (w *testNet) send(c *http.Client, r *http.Request) openReply {
	w.Helper()
	reply, err := c.Do(r)
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { reply.Body.Close() })
	return openReply{reply}
}

// fetch sends a request, and returns the reply's status and body on one line, or "error: " and the failure.
func fetch(c *http.Client, r *http.Request) string {
	reply, err := c.Do(r)
	if err != nil {
		return "error: " + err.Error()
	}
	defer reply.Body.Close()
	return summary(openReply{reply})
}

func summary(reply openReply) string {
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return fmt.Sprintf("error: %v, after %s", err, body)
	}
	return fmt.Sprintf("%d %s", reply.StatusCode, body)
}

// exchangeRaw writes text to conn as a raw HTTP request, and returns the reply in the same form as fetch.
func exchangeRaw(conn net.Conn, text string) string {
	if _, err := io.WriteString(conn, text); err != nil {
		return "error: " + err.Error()
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return "error: " + err.Error()
	}
	defer reply.Body.Close()
	return summary(openReply{reply})
}

func get(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

// expect checks that got starts with prefix and contains each of parts.
func (w *testNet) expect(got, prefix string, parts ...string) {
	w.Helper()
	if !strings.HasPrefix(got, prefix) || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(got, p) }) {
		w.Errorf("got %.600q, want %q with %q", got, prefix, parts)
	}
}

// findRecords returns the recorded events of a kind that have all the given fields, each written like "action=deny".
func (w *testNet) findRecords(kind string, fields ...string) (found []detail) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range w.records {
		if d["kind"] == kind && !slices.ContainsFunc(fields, func(field string) bool {
			key, value, _ := strings.Cut(field, "=")
			return fmt.Sprint(d[key]) != value
		}) {
			found = append(found, d)
		}
	}
	return found
}

// awaitRecord waits until findRecords has a match, and returns the first.
func (w *testNet) awaitRecord(kind string, fields ...string) detail {
	w.Helper()
	for timeout := time.After(testTimeout); ; {
		changed := readLocked(w, &w.changed)
		if found := w.findRecords(kind, fields...); len(found) > 0 {
			return found[0]
		}
		select {
		case <-changed:
		case <-timeout:
			w.Fatalf("no %s record has %q among %v", kind, fields, readLocked(w, &w.records))
		}
	}
}

// readLocked reads one of the testNet's fields under its lock.
func readLocked[T any](w *testNet, field *T) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return *field
}

func (w *testNet) expectNoDials() {
	w.Helper()
	if dials := readLocked(w, &w.dials); len(dials) > 0 {
		w.Errorf("the host dialled %v", dials)
	}
}

// await returns the next value from a channel, and fails the test after testTimeout.
func await[T any](w *testNet, c <-chan T) (value T) {
	w.Helper()
	select {
	case value = <-c:
	case <-time.After(testTimeout):
		w.Fatal("waited in vain")
	}
	return value
}
