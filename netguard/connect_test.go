package netguard

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"holdco/internal/guestnet"
	"holdco/internal/pipe"
)

func echoBytes(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// echoes reports whether text comes back on conn.
func echoes(conn net.Conn, text string) bool {
	back := make([]byte, len(text))
	_, _ = io.WriteString(conn, text)
	_, err := io.ReadFull(conn, back)
	return err == nil && string(back) == text
}

func (w *testNet) expectReset(conn net.Conn) {
	w.Helper()
	if _, err := io.Copy(io.Discard, conn); !errors.Is(err, syscall.ECONNRESET) {
		w.Errorf("got %v, want a reset", err)
	}
}

func TestNoPolicyAndAnEmptyOneDenyEverything(t *testing.T) {
	w := newTestNet(t)
	addr := w.site("example.com", echoRequest)
	for _, update := range []func(){func() {}, func() { w.setRules() }, func() { w.link.Update(Settings{}) }} {
		update()
		w.expect(describeAnswer(w.query("example.com", dns.TypeA)), "NXDOMAIN")
		w.expect(exchangeRaw(w.connect(addr.String()+":80"), get("example.com")), "403")
	}
	w.expectNoDials()
}

func TestAllowedTrafficPassesUntouched(t *testing.T) {
	w := newTestNet(t)
	w.site("example.com", echoRequest)
	w.serveTCP("mirror.com:80", echoBytes)
	w.setRules("allow example.com", "allow mirror.com")
	config := w.guestTLS("example.com")
	config.RootCAs = pool(w.internet) // Trust only the fake internet, so that an intercepted connection would fail.
	conn := tls.Client(w.connect("example.com:443"), config)
	w.expect(exchangeRaw(conn, get("example.com")), "200 GET example.com/")
	if !echoes(w.connect("mirror.com:80"), "GET /a/../b HTTP/1.1\r\nhOsT:  mirror.com\r\nz: 1\r\nA: 2\r\n\r\n") {
		t.Error("plain HTTP was changed on its way")
	}
	conn.Close()
	w.awaitRecord("net", "host=example.com", "port=443", "action=allow", "intercepted=false", "rule=allow example.com")
	if d := w.awaitRecord("transfer", "host=example.com"); d["sent"].(float64) == 0 || d["received"].(float64) == 0 {
		t.Errorf("the bytes weren't counted: %v", d)
	}
}

func TestAllowingAHostAllowsOnlyItsPorts(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("example.com:22", echoBytes)
	w.setRules("allow example.com", "ask example.com:25")
	w.expectReset(w.connect("example.com:22"))
	w.expectReset(w.connect("example.com:25"))
	w.awaitRecord("net", "host=example.com", "port=22", "action=deny", "layer=default")
	if asks := readLocked(w, &w.asks); !slices.Equal(asks, []string{"example.com:25"}) {
		t.Errorf("asked %q", asks)
	}
	w.expectNoDials()
}

func TestNoSpellingOfANameEscapesItsDenial(t *testing.T) {
	w := newTestNet(t)
	addr := w.site("gist.github.com", echoRequest).String()
	w.setRules("deny gist.github.com", "allow *.github.com")
	for _, host := range []string{"gist.github.com", "GIST.GitHub.com", "gist.github.com.", "gist.github.com:80"} {
		w.expect(exchangeRaw(w.connect(addr+":80"), get(host)), "403", "deny gist.github.com", "ask the operator")
	}
	w.expect(exchangeRaw(tls.Client(w.connect(addr+":443"), w.guestTLS("GIST.github.com")), get("gist.github.com")), "403", "deny gist.github.com")
	for _, host := range []string{"gist.github.com..", "gist%2egithub.com", "gist.github.com\x00.github.com", "a@gist.github.com"} {
		if got := exchangeRaw(w.connect(addr+":80"), get(host)); strings.HasPrefix(got, "200") {
			t.Errorf("%q got %s", host, got)
		}
	}
	w.expectNoDials()
}

func TestClosedAddressesStayClosedBehindAnyName(t *testing.T) {
	w := newTestNet(t)
	w.setRules("allow *:*", "allow 0.0.0.0/0:*", "allow 10.0.0.0/8:*", "allow 169.254.169.254")
	closed := []string{
		"127.0.0.1", "0.0.0.0", "10.1.2.3", "192.168.0.1", "169.254.169.254", "100.100.100.200", hostAddress, guestnet.Gateway.String(),
		"::1", "::ffff:127.0.0.1", "64:ff9b::a9fe:a9fe", "2002:a00:1::", "fd00:ec2::254", "64:ff9b::" + hostAddress,
	}
	for i, addr := range closed {
		name := fmt.Sprintf("n%d.example.com", i)
		w.setAddresses(name, addr)
		w.expect(describeAnswer(w.query(name, dns.TypeA)), "NXDOMAIN")
		w.expect(exchangeRaw(w.connect("203.0.113.1:80"), get(name)), "403", "private-address")
		w.awaitRecord("net", "host="+name, "rule=private-address", "layer=builtin")
		if netip.MustParseAddr(addr).Is4() {
			w.expect(exchangeRaw(w.connect(addr+":80"), get(addr)), "403", "private-address")
		}
	}
	w.expectNoDials()
}

func TestOnlyTheAddressesThatWereCheckedAreDialled(t *testing.T) {
	answers := make(chan []netip.Addr, 1)
	w := newTestNet(t, func(w *testNet) {
		w.guard.config.Resolve = func(context.Context, string) ([]netip.Addr, error) {
			select {
			case addrs := <-answers:
				return addrs, nil
			default: // Later lookups return loopback, as in DNS rebinding. Netguard must dial only the addresses that it checked.
				return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
			}
		}
	})
	addr := w.site("example.com", echoRequest)
	answers <- []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("198.51.100.200"), addr}
	w.setRules("deny 198.51.100.0/25", "allow example.com")
	// The guest sends an allowed name in its Host header, but connects to a different address.
	w.expect(exchangeRaw(w.connect("192.0.2.66:80"), get("example.com")), "200")
	if got := fmt.Sprint(readLocked(w, &w.dials)); got != fmt.Sprintf("[198.51.100.200:80 %s:80]", addr) {
		t.Errorf("the host dialled %s", got)
	}
}

func TestABareAddressNeedsARuleForIt(t *testing.T) {
	w := newTestNet(t)
	addr := w.site("example.com", echoRequest).String()
	w.setRules("allow example.com")
	w.expect(describeAnswer(w.query("example.com", dns.TypeA)), "NOERROR "+addr)
	w.expect(exchangeRaw(w.connect(addr+":80"), get(addr)), "403")
	w.awaitRecord("net", "host="+addr, "action=deny")

	w.setRules("deny bad.com", "allow 203.0.113.0/24")
	w.expect(exchangeRaw(w.connect(addr+":80"), get(addr)), "200")
	w.expect(exchangeRaw(w.connect(addr+":80"), get("unlisted.com")), "200")
	w.expect(exchangeRaw(w.connect(addr+":80"), get("bad.com")), "403")
	if got := readLocked(w, &w.lookups); slices.Contains(got, "unlisted.com") {
		t.Errorf("the host looked up %q", got)
	}
}

func TestTheOperatorsRangesOpenOnlyToRulesThatNameThem(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.config.Private = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")} })
	w.setAddresses("wiki.corp", "10.1.0.5")
	w.site("wiki.corp", echoRequest)
	w.setRules("allow *")
	w.expect(fetch(w.client(false), request("GET http://wiki.corp/", "")), "403", "by its address or range")
	w.setRules("allow wiki.corp", "allow 10.0.0.0/8")
	w.expect(fetch(w.client(false), request("GET https://wiki.corp/", "")), "200")
	w.expect(exchangeRaw(w.connect("10.2.0.5:80"), get("10.2.0.5")), "403", "private-address")
}

func TestAServerThatSpeaksFirstIsHeard(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.limits.openingTimeout, w.guard.limits.refusalTimeout = time.Hour, time.Hour })
	w.serveTCP("github.com:22", func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "SSH-2.0-server\r\n")
		echoBytes(conn)
	})
	w.settings.Secrets = []Secret{secretFor("github.com")}
	w.setRules("allow github.com:22")
	conn := w.connect("github.com:22")
	w.expect(must(bufio.NewReader(conn).ReadString('\n')), "SSH-2.0-server")
	if !echoes(conn, "SSH-2.0-client\r\n") {
		t.Error("the client wasn't heard")
	}
}

func TestAnEarlyDialDoesNotCarryAnotherName(t *testing.T) {
	w := newTestNet(t)
	dialled, heard := make(chan bool, 2), make(chan string, 2)
	w.serveTCP("good.com:8080", func(conn *net.TCPConn) {
		dialled <- true
		line, _ := bufio.NewReader(conn).ReadString('\n')
		heard <- line
	})
	w.setRules("allow good.com:8080")
	for _, c := range [][2]string{{"bad.com", ""}, {"good.com", "GET / HTTP/1.1\r\n"}} {
		conn := w.connect("good.com:8080")
		await(w, dialled)
		exchangeRaw(conn, get(c[0]))
		if got := await(w, heard); got != c[1] {
			t.Errorf("for %s the server heard %q", c[0], got)
		}
	}
	w.awaitRecord("net", "host=bad.com", "action=deny")
}

func TestOnlyHTTPPassesWhereRequestsAreJudged(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("example.com:443", echoBytes)
	w.setRules("allow example.com GET")
	if echoes(w.connect("example.com:443"), "\x00raw bytes") {
		t.Error("bytes that nobody judged went through")
	}
	w.awaitRecord("net", "rule=not-http")
	w.expectNoDials()
}

// splitter sends a ClientHello as many small TLS records, each in two writes.
type splitter struct {
	net.Conn
	done bool
}

func (s *splitter) Write(p []byte) (int, error) {
	if s.done {
		return s.Conn.Write(p)
	}
	s.done = true
	for piece := range slices.Chunk(p[5:], 50) {
		_, _ = s.Conn.Write([]byte{p[0], p[1], p[2], 0, byte(len(piece))})
		_, _ = s.Conn.Write(piece)
	}
	return len(p), nil
}

func TestALargeSplitHelloKeepsItsName(t *testing.T) {
	w := newTestNet(t)
	addr := w.site("good.com", echoRequest).String()
	w.setRules("allow good.com")
	w.query("good.com", dns.TypeA)
	for name, want := range map[string]string{"good.com": "200", "bad.com": "403"} {
		config := w.guestTLS(name)
		config.NextProtos = append(slices.Repeat([]string{strings.Repeat("x", 200)}, 40), "http/1.1")
		w.expect(exchangeRaw(tls.Client(&splitter{Conn: w.connect(addr + ":443")}, config), get(name)), want)
	}
}

func TestAHelloThatNeverEndsIsRefused(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("good.com:443", echoBytes)
	w.setRules("allow good.com")
	conn := w.connect("good.com:443")
	_, _ = conn.Write([]byte("\x16\x03\x01\x10\x00\x01"))
	_ = conn.CloseWrite()
	w.expectReset(conn)
	w.awaitRecord("net", "rule=malformed")
	w.expectNoDials()
}

func TestAHalfCloseIsPassedOnAndFreesItsSlot(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("example.com:7000", func(conn *net.TCPConn) {
		question, _ := io.ReadAll(conn)
		_, _ = conn.Write(bytes.Repeat(question, 100_000))
	})
	w.setRules("allow example.com:7000")
	conn := w.connect("example.com:7000")
	_, _ = io.WriteString(conn, "hello")
	_ = conn.CloseWrite()
	if reply, err := io.ReadAll(conn); err != nil || len(reply) != 500_000 {
		t.Errorf("got %d bytes and %v", len(reply), err)
	}
	w.awaitRecord("transfer", "sent=5", "received=500000")
}

func TestAHalfOpenConnectionDoesNotLastForEver(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.limits.halfOpenTimeout = time.Millisecond })
	w.serveTCP("example.com:7000", func(*net.TCPConn) { <-t.Context().Done() })
	w.setRules("allow example.com:7000")
	w.connect("example.com:7000").Close()
	w.awaitRecord("transfer", "host=example.com")
}

func TestAServersResetReachesTheGuestAsOne(t *testing.T) {
	w := newTestNet(t)
	w.serveTCP("example.com:7000", func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	w.setRules("allow example.com:7000")
	conn := w.connect("example.com:7000")
	_, _ = conn.Write([]byte{0})
	w.expectReset(conn)
}

func TestAResetBeforeEitherSideSpokeIsNoCleanEnd(t *testing.T) {
	near, far := socketPair(t)
	reset(far)
	c := &conn{Conn: near}
	if c.readAhead() {
		t.Error("there were bytes to read")
	}
	if reading, _ := c.copyTo(nil); reading == nil {
		t.Error("the copy ended cleanly")
	}
}

func TestAHostThatIsDownIsReportedAsSuch(t *testing.T) {
	w := newTestNet(t)
	w.setAddresses("down.com", "203.0.113.9")
	w.setRules("allow down.com", "allow missing.com")
	w.expect(fetch(w.client(true), request("GET https://down.com/", "")), "502", "refused the connection")
	w.expect(exchangeRaw(w.connect("203.0.113.9:80"), get("missing.com")), "502", "doesn't resolve")
}

func TestRoutedServicesAreReachedByTheHookAlone(t *testing.T) {
	var service net.Listener
	w := newTestNet(t, func(w *testNet) {
		service, _ = w.listen("stand-in:80")
		w.hooks.Route = func(_ context.Context, r Route) (Upstream, error) {
			if r != (Route{"git.acme.internal", 80}) {
				t.Errorf("routed %v", r)
			}
			conn, err := net.Dial("tcp", service.Addr().String())
			return Upstream{Conn: conn}, err
		}
	})
	w.serveHTTP(service, echoRequest)
	w.settings.Routes = []Route{{"Git.Acme.internal", 80}, {"app.acme.internal", 80}}
	w.setRules("allow git.acme.internal:*", "ask app.acme.internal")
	addr := strings.TrimPrefix(describeAnswer(w.query("git.acme.internal", dns.TypeA)), "NOERROR ")
	if again := newRuleset(Settings{Routes: w.settings.Routes[:1]}, nil, nil).services["git.acme.internal"]; addr != again.String() || !guestnet.Services.Contains(again) {
		t.Errorf("the address is %s, and after a restart %s", addr, again)
	}
	open := w.connect(addr + ":80")
	w.expect(exchangeRaw(open, get("git.acme.internal")), "200 GET git.acme.internal/")
	w.expect(exchangeRaw(w.connect(addr+":81"), get("git.acme.internal")), "403", "no service")
	w.expect(exchangeRaw(w.connect("203.0.113.1:80"), get("git.acme.internal")), "403", "routed service")
	w.expect(describeAnswer(w.query("app.acme.internal", dns.TypeA)), "NXDOMAIN")

	w.settings.Routes = nil
	w.link.Update(w.settings)
	w.expectReset(open)
	w.expectNoDials()
	if len(readLocked(w, &w.lookups)) > 0 {
		t.Errorf("the host looked up %q", w.lookups)
	}
}

func TestSecretsAreSwappedThroughAnUpstreamProxy(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.config.Proxy = must(url.Parse("http://me:p%40ss@proxy.corp:3128")) })
	tunnels, keys := make(chan string, 2), make(chan string, 1)
	w.setAddresses("proxy.corp", "10.0.0.1")
	w.serveTCP("proxy.corp:3128", func(conn *net.TCPConn) {
		r := must(http.ReadRequest(bufio.NewReader(conn)))
		tunnels <- r.Method + " " + r.Host + " " + r.Header.Get("Proxy-Authorization")
		var server string
		if w.locked(func() { server = w.servers[netip.MustParseAddrPort(r.Host)] }); server == "" {
			_, _ = io.WriteString(conn, "HTTP/1.1 403 Forbidden\r\n\r\n")
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		pipe.Join(conn, must(net.Dial("tcp", server)))
	})
	addr := w.site("api.com", func(_ http.ResponseWriter, r *http.Request) { keys <- r.Header.Get("X-Api-Key") })
	w.setAddresses("blocked.com", "198.51.100.1")
	w.settings.Secrets = []Secret{secretFor("api.com")}
	w.setRules("allow api.com", "allow blocked.com")
	w.expect(fetch(w.client(true), request("GET https://api.com/", "", "X-Api-Key: "+placeholder)), "200")
	w.expect(await(w, tunnels), fmt.Sprintf("CONNECT %s:443 Basic %s", addr, base64.StdEncoding.EncodeToString([]byte("me:p@ss"))))
	w.expect(await(w, keys), realKey)
	w.expect(fetch(w.client(true), request("GET https://blocked.com/", "")), "502")
	if got := fmt.Sprint(readLocked(w, &w.dials)); got != "[10.0.0.1:3128 10.0.0.1:3128]" {
		t.Errorf("the host dialled %s", got)
	}
}

func TestAProxyIsAskedForNamesWhereTheOperatorSaysSo(t *testing.T) {
	w := newTestNet(t, func(w *testNet) {
		w.guard.config.Proxy, w.guard.config.ProxyByName = must(url.Parse("http://squid:3128")), true
		w.guard.search = func(ctx context.Context, name string) ([]netip.Addr, error) { return w.resolve(ctx, name+".corp") }
	})
	tunnels, site := make(chan string, 10), must(net.Listen("tcp", "127.0.0.1:0"))
	w.serveHTTP(site, echoRequest)
	w.setAddresses("squid.corp", "10.0.0.1")
	w.serveTCP("squid.corp:3128", func(conn *net.TCPConn) {
		tunnels <- must(http.ReadRequest(bufio.NewReader(conn))).Host
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		pipe.Join(conn, must(net.Dial("tcp", site.Addr().String())))
	})
	w.setAddresses("known.com", "198.51.100.1")
	w.setAddresses("inside.com", "10.0.0.2")
	w.setRules("allow judged.com GET", "deny denied.com:*", "allow 198.51.100.9", "allow *.com:*", "allow wiki", "allow wiki.internal")
	for _, to := range []string{"known.com:80", "unknown.com:80", "judged.com:80", "unknown.com:8080"} {
		w.expect(fetch(w.client(false), request("GET http://"+to+"/", "")), "200 GET")
		w.expect(await(w, tunnels), to)
	}
	for _, name := range []string{"denied.com", "inside.com", "wiki", "wiki.internal"} {
		w.expect(fetch(w.client(false), request("GET http://"+name+"/", "")), "error", "NXDOMAIN")
	}
	// The proxy must not be given a name that no rule allows, whether the guest dials a virtual address or an allowed one.
	w.expect(exchangeRaw(w.connect("unknown.com:80"), get("example.net")), "403")
	w.expect(exchangeRaw(w.connect("198.51.100.9:80"), get("example.net")), "200")
	w.expect(await(w, tunnels), "198.51.100.9:80")
}

func TestWhatCaptureRejectsIsRecorded(t *testing.T) {
	w := newTestNet(t)
	w.link.Rejected("udp", netip.MustParseAddrPort("203.0.113.1:443"))
	w.awaitRecord("net", "protocol=udp", "address=203.0.113.1", "port=443", "action=deny", "rule=protocol")
}
