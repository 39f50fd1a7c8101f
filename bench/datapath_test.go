//go:build full

package bench

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"holdco/agent"
	"holdco/agent/driver"
	"holdco/agent/driver/namespace"
	"holdco/api"
	"holdco/fsm"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/testenv/testbin"
	"holdco/internal/wire"
	"holdco/office/service"
	"holdco/server"
)

const (
	// plainGateway is the address at which the baselines' clients, in the network namespace dataPath.plain, reach this process.
	plainGateway = "192.0.2.1"
	// originPlugin names an agent plugin that answers connections to a sandbox just as the origin (the benchmarks' stand-in for an
	// internet server) would. The tunnel benchmark sends its traffic there.
	originPlugin = "origin"
)

// dataPath is the cluster for the benchmarks of network traffic: a server and the agents a and b. They run in this process because
// the tunnel benchmark needs a route between two sandboxes of no firm, which only the server's Go code can set up.
type dataPath struct {
	t      *testing.T
	server *server.Server
	client *api.Client
	// originPEM is a file with the key and certificate of the origin, the server that stands for the internet.
	originPEM string
	// plain is the network namespace of the baselines' clients. Like a sandbox's, it is connected by a veth pair.
	plain     netns.NsHandle
	sandboxes int
}

func newDataPath(t *testing.T) *dataPath {
	needRoot(t) // Finding and entering a sandbox's network namespace needs root.
	p := &dataPath{t: t, originPEM: selfSigned(t, t.TempDir()), plain: wireOrigin(t)}
	t.Setenv("SSL_CERT_FILE", p.originPEM)
	spawn(t, command(nil, "/proc/self/exe", "-test.run=^TestOrigin$", "-origin="+p.originPEM)).await("listening")

	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	folder, ports := p.node(pki.Server, "s")
	check(t, server.Init(folder, folder.Local))
	var err error
	p.server, err = server.Start(server.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: log,
		Extend: service.Extend(service.Config{Site: ports.Site, SiteDomain: "localhost", Log: log})})
	check(t, err)
	t.Cleanup(func() { p.server.Close() })
	check(t, p.server.Ready(t.Context()))
	p.client, err = api.Dial(t.Context(), api.Config{DataDir: folder.Dir})
	check(t, err)
	t.Cleanup(func() { p.client.Close() })
	p.addAgent("a", log)
	p.addAgent("b", log)
	return p
}

// wireOrigin lets this machine act as the origin, the server that stands for the internet. It makes the origin's address local with
// a route, and not by giving it to an interface, because netguard refuses connections to the host's own addresses. It returns a new
// network namespace from which the baselines' clients can reach the origin.
func wireOrigin(t *testing.T) (plain netns.NsHandle) {
	hosts := filepath.Join(t.TempDir(), "hosts")
	check(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost\n"+originAddress+" "+originName+" "+providerName+"\n"), 0o644))
	check(t, syscall.Mount(hosts, "/etc/hosts", "", syscall.MS_BIND, ""))
	lo, err := netlink.LinkByName("lo")
	check(t, err)
	check(t, netlink.RouteAdd(&netlink.Route{LinkIndex: lo.Attrs().Index, Dst: netlink.NewIPNet(net.ParseIP(originAddress)),
		Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST}))

	check(t, onThread(func() (err error) {
		plain, err = netns.New()
		return err
	}))
	cable := netlink.NewVeth(netlink.NewLinkAttrs())
	cable.Name, cable.PeerName, cable.PeerNamespace = "cable", "cable", netlink.NsFd(plain)
	check(t, netlink.LinkAdd(cable))
	raise := func(address string) error {
		link, err := netlink.LinkByName("cable")
		if err != nil {
			return err
		}
		return errors.Join(netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(30, 32)}}), netlink.LinkSetUp(link))
	}
	check(t, raise(plainGateway))
	check(t, within(plain, func() error {
		return errors.Join(raise("192.0.2.2"), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(plainGateway)}))
	}))
	return plain
}

// onThread runs f on a locked OS thread, so that f may enter another network namespace. It restores the namespace afterwards.
func onThread(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(f(), netns.Set(home))
}

func within(network netns.NsHandle, f func() error) error {
	return onThread(func() error {
		if err := netns.Set(network); err != nil {
			return err
		}
		return f()
	})
}

func (p *dataPath) node(role, name string) (*node.Folder, *node.Ports) {
	folder, err := node.Open(p.t.TempDir(), role)
	check(p.t, err)
	folder.Settings = node.Settings{Name: name, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Labels: map[string]string{"name": name}}
	if role == pki.Server {
		folder.Settings.Site = "127.0.0.1:0"
	}
	ports, err := node.Bind(folder.Settings)
	check(p.t, err)
	p.t.Cleanup(ports.Close)
	folder.Local = node.Local(ports.TLS)
	return folder, ports
}

func (p *dataPath) addAgent(name string, log *slog.Logger) {
	t := p.t
	folder, ports := p.node(pki.Agent, name)
	token, err := p.client.CreateToken(t.Context(), &api.CreateTokenRequest{Role: pki.Agent, Uses: 1})
	check(t, err)
	invitation, err := join.Parse(token.GetToken(), pki.Agent)
	check(t, err)
	check(t, join.Cluster(t.Context(), folder, invitation))
	drivers, err := agent.Probe(t.Context(), []driver.Driver{namespace.New(driver.Config{Guest: testbin.Guest(t), Dir: folder.Path("driver"), Tied: true, Log: log})}, "", folder.Dir)
	check(t, err)
	attend := func(agent.Sandbox) agent.Hooks {
		return agent.Hooks{Serve: func(_ context.Context, _, _ string, conn net.Conn) { answerTraffic(conn) }}
	}
	a, err := agent.Start(agent.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: log, Drivers: drivers, Lenient: true,
		Plugins: func(grpc.ClientConnInterface) map[string]agent.Plugin {
			return map[string]agent.Plugin{originPlugin: attend}
		}})
	check(t, err)
	t.Cleanup(func() { a.Close() })
	check(t, a.Ready(t.Context()))
}

// testSandbox is a sandbox in whose network namespace a client can be run.
type testSandbox struct {
	*dataPath
	name    string
	network netns.NsHandle
}

// sandbox starts a sandbox on host. Each round of a benchmark takes a new sandbox, so that it starts with unused rate limits on
// connections and events.
func (p *dataPath) sandbox(host string, wiring *wire.Wiring) *testSandbox {
	t := p.t
	p.sandboxes++
	g := &testSandbox{dataPath: p, name: fmt.Sprint("box", p.sandboxes)}
	profile := &api.Profile{Isolation: "namespace", Permit: []string{"operator-shell"}, HostLabels: map[string]string{"name": host}}
	check(t, p.server.Update(t.Context(), func(tx *fsm.Tx) error { return server.AddSandbox(tx, g.name, "", profile, wiring) }))
	eventually(t, g.name+" runs", func() bool {
		s, err := p.client.GetSandbox(t.Context(), &api.Name{Name: g.name})
		check(t, err)
		if s.GetState() == wire.Failed {
			t.Fatal(s.GetReason())
		}
		return s.GetState() == wire.Running
	})
	g.network = networkOf(t, p.client, g.name)
	return g
}

// networkOf opens the network namespace of a running sandbox.
func networkOf(t *testing.T, client *api.Client, sandbox string) netns.NsHandle {
	inode := strings.TrimSpace(runIn(t, client, sandbox, "readlink", "/proc/self/ns/net"))
	paths, err := filepath.Glob("/proc/[0-9]*/ns/net")
	check(t, err)
	i := slices.IndexFunc(paths, func(path string) bool { to, _ := os.Readlink(path); return to == inode }) // Unreadable links don't match.
	if i < 0 {
		t.Fatalf("no process is in %s", inode)
	}
	network, err := netns.GetFromPath(paths[i])
	check(t, err)
	return network
}

func (g *testSandbox) run(args ...string) string { return runIn(g.t, g.client, g.name, args...) }

func runIn(t *testing.T, client *api.Client, sandbox string, args ...string) string {
	var out strings.Builder
	status, err := api.Run(t.Context(), client, api.Command{Attach: &api.ExecAttach{Sandbox: sandbox, Args: args}, Stdout: &out, Stderr: os.Stderr})
	if err != nil || status != 0 {
		t.Fatalf("%q in %s: status %d, %v", args, sandbox, status, err)
	}
	return out.String()
}

// remove deletes the sandbox, and checks that its traffic was really recorded: the servers must hold `least` or more events of the
// given kind, and none may have been dropped. Reading the events also makes the agent send them now, and not during the next round,
// which that would slow.
func (g *testSandbox) remove(kind string, least int64) {
	t := g.t
	g.network.Close()
	_, err := g.client.DeleteSandbox(t.Context(), &api.Name{Name: g.name})
	check(t, err)
	stream, err := g.client.ListEvents(t.Context(), &api.ListEventsRequest{Sandbox: g.name})
	check(t, err)
	kinds := map[string]int64{}
	for event, err := stream.Recv(); !errors.Is(err, io.EOF); event, err = stream.Recv() {
		check(t, err)
		kinds[event.GetKind()]++
	}
	if kinds[kind] < least || kinds["dropped"] > 0 {
		t.Fatalf("want %d %s events and none dropped, but the record has %v", least, kind, kinds)
	}
}

// send generates the traffic c from a child process in the given network namespace, and returns the result. Holdco and the
// baselines are measured with this same client, so only the network path differs.
func (p *dataPath) send(network netns.NsHandle, c traffic) (s trafficResult) {
	t := p.t
	job, err := json.Marshal(c)
	check(t, err)
	var out strings.Builder
	cmd := command(nil, "/proc/self/exe", "-test.run=^TestTraffic$", "-test.timeout="+waitTimeout.String(), "-traffic="+string(job))
	cmd.Stdout, cmd.Stderr = &out, os.Stderr
	check(t, within(network, cmd.Start))
	if err := cmd.Wait(); err != nil {
		t.Fatalf("sending %s to %s: %v\n%s", c.Kind, c.To, err, &out)
	}
	check(t, json.NewDecoder(strings.NewReader(out.String())).Decode(&s))
	return s
}

// selfSigned writes a key and a certificate that can serve as the origin's or as a CA, and returns the file's path.
func selfSigned(t *testing.T, dir string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: rand.Text()}, DNSNames: []string{originName, providerName},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	path := filepath.Join(dir, "self-signed.pem")
	check(t, os.WriteFile(path, slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), 0o644))
	return path
}
