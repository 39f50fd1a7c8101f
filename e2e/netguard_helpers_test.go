//go:build full

package e2e

import (
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
)

// Besides its public address, the outside machine has an address in each of two ranges that sandboxes may not reach.
const (
	privateAddress   = "10.9.0.1"
	linkLocalAddress = "169.254.77.1"
)

// guardWorld is a cluster of one host on a sealed LAN, with a second machine that stands for the outside world: the host's
// resolver, and the sites api.test, open.test and other.test.
type guardWorld struct {
	*daemon       // the server, whose commands run as an admin
	agent         *daemon
	host, outside *machine
	sites         *http.ServeMux
	key           string // the value of the secret "key", which is bound to api.test
	isolation     string

	mu      sync.Mutex
	lookups []string
}

func newGuardWorld(t *testing.T, driver string, agentFlags ...string) *guardWorld {
	lan, ip := newNetwork(t), need.Tool(t, "ip")
	w := &guardWorld{outside: lan.machine(), sites: http.NewServeMux(), key: "made-up-" + rand.Text(), isolation: "isolation: namespace\n"}
	w.host = lan.machine()
	for _, address := range []string{privateAddress, linkLocalAddress} {
		w.outside.run("", ip, "address", "add", address+"/32", "dev", "eth0").ok()
		w.host.run("", ip, "route", "add", address+"/32", "dev", "eth0").ok()
	}
	w.serveDNS(map[string]string{
		"api.test.": w.outside.address, "open.test.": w.outside.address, "other.test.": w.outside.address, "forbidden.test.": w.outside.address,
		"private.test.": privateAddress, "metadata.test.": linkLocalAddress, "own.test.": w.host.address,
	})
	w.serveOn(w.outside.listen(80), w.sites)
	roots := w.outside.serveTLS(w.sites, "api.test", "open.test", "other.test")

	w.daemon = w.host.initServer("s1")
	host, resolver := w.host.with("SSL_CERT_FILE="+roots), "nameserver "+w.outside.address+"\n"
	if driver == "firecracker" {
		w.holdco("image", "import", "debian", kvmhost.Image(t)).ok()
		w.isolation = "isolation: vm\nimage: debian\nmemory: 512MiB\n"
		// This test runs in a throwaway emulated host, which has no mount program for withFile, so overwrite that host's real file.
		write(t, "/etc/resolv.conf", resolver)
	} else {
		host = host.withFile("/etc/resolv.conf", resolver)
	}
	w.agent = host.join(w.daemon, "agent", "a", append([]string{"--driver", driver}, agentFlags...)...)
	eventually(t, "the host has proved its driver", func() bool {
		return len(decode[[]struct{ Drivers []any }](t, w.holdco("host", "list", "--json").ok())[0].Drivers) > 0
	})
	w.holdcoWithInput(w.key, "secret", "set", "key", "--host", "api.test").ok()
	return w
}

func (w *guardWorld) serveDNS(addresses map[string]string) {
	var conn net.PacketConn
	var err error
	w.outside.enter(func() { conn, err = net.ListenPacket("udp", w.outside.address+":53") })
	check(w.outside.t, err)
	w.outside.t.Cleanup(func() { conn.Close() })
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(out dns.ResponseWriter, query *dns.Msg) {
		reply, q := new(dns.Msg).SetReply(query), query.Question[0]
		reply.RecursionAvailable = true
		w.mu.Lock()
		w.lookups = append(w.lookups, q.Name)
		w.mu.Unlock()
		if address, known := addresses[q.Name]; !known {
			reply.Rcode = dns.RcodeNameError
		} else if q.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(address)}}
		}
		_ = out.WriteMsg(reply) // the client notices a failure
	})}
	go server.ActivateAndServe() //nolint:errcheck // It only ends by being closed.
}

// lookedUp returns the names that have reached the outside resolver.
func (w *guardWorld) lookedUp() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(w.lookups)))
}

func (w *guardWorld) serveOn(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // It only ends by being closed.
	w.outside.t.Cleanup(func() { server.Close() })
}

// guardedSandbox is a sandbox of a guardWorld. Its environment variable KEY holds the placeholder for the secret "key".
type guardedSandbox struct {
	*guardWorld
	name string
	root bool
}

func (w *guardWorld) sandbox(name, profile string, flags ...string) *guardedSandbox {
	w.t.Helper()
	file := write(w.t, "profile.yaml", w.isolation+"permit: [operator-shell, workspace-exec, root]\n"+profile)
	w.holdco(append([]string{"sandbox", "create", name, "--profile", file, "--secret", "KEY=key"}, flags...)...).ok()
	return &guardedSandbox{guardWorld: w, name: name}
}

func (g *guardedSandbox) shell(script string) []string {
	return []string{"sandbox", "exec", g.name, fmt.Sprint("--root=", g.root), "--", "bash", "-ec", script}
}

// bash runs a script, and reports to t, which may be a subtest.
func (g *guardedSandbox) bash(t *testing.T, stdin, script string) result {
	r := g.holdcoWithInput(stdin, g.shell(script)...)
	r.t = t
	return r
}

// recorded requires an event for each of fields, which are written like "kind=net action=deny".
func (g *guardedSandbox) recorded(t *testing.T, fields ...string) {
	t.Helper()
	events := g.events("--sandbox", g.name)
	for _, wanted := range fields {
		if !slices.ContainsFunc(events, func(e event) bool { return e.has(wanted) }) {
			t.Errorf("no event has %s in:\n%s", wanted, g.holdco("events", "--sandbox", g.name).ok())
		}
	}
}

func (e event) has(fields string) bool {
	return !slices.ContainsFunc(strings.Fields(fields), func(field string) bool {
		key, value, _ := strings.Cut(field, "=")
		return field != "kind="+e.Kind && fmt.Sprint(e.Detail[key]) != value
	})
}

// serveKeyCheck serves api.test/key, which reports whether it received the real key, and echoes what it received.
func (w *guardWorld) serveKeyCheck() {
	w.sites.HandleFunc("api.test/key", func(out http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("X-Api-Key")
		fmt.Fprintf(out, "%s right=%t sent=%s", r.Proto, sent == w.key, sent)
	})
}
