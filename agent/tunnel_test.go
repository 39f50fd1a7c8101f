package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"holdco/api"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/policy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fakeLeader allows every tunnel and directs it to the same sandbox, until refuses is set.
type fakeLeader struct {
	wire.NodesClient
	to      *wire.Destination
	refuses atomic.Bool
}

func (l *fakeLeader) Admit(context.Context, *wire.AdmitRequest, ...grpc.CallOption) (*wire.Destination, error) {
	if l.refuses.Load() {
		return nil, errors.New("the caller has moved")
	}
	return l.to, nil
}

// serviceHost is an agent with one sandbox, whose service writes "begun" and then waits on the channel finish.
type serviceHost struct {
	*Agent
	leader     *fakeLeader
	finish     chan struct{}
	endSession context.CancelFunc
	// sockets receives the TCP connection under each tunnel that the host accepts.
	sockets chan net.Conn
}

func newServiceHost(t *testing.T) *serviceHost {
	h := &serviceHost{leader: &fakeLeader{to: &wire.Destination{Sandbox: &wire.Placement{Id: "git"}}}, finish: make(chan struct{}), sockets: make(chan net.Conn, 1)}
	s := &session{}
	s.ctx, h.endSession = context.WithCancel(t.Context())
	sb := &sandbox{hooks: Hooks{Serve: func(ctx context.Context, _, _ string, conn net.Conn) {
		_, _ = io.WriteString(conn, "begun") // If this fails, the guest's read fails the test.
		select {
		case <-h.finish:
		case <-ctx.Done():
		}
	}}}
	sb.session.Store(s)
	h.Agent = &Agent{ctx: t.Context(), servers: h.leader, sandboxes: map[string]*sandbox{h.leader.to.GetSandbox().Key(): sb}}
	h.metrics = newMetrics(prometheus.NewRegistry(), h.Agent)
	return h
}

func (h *serviceHost) fromItself(*testing.T) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return h.dialService(ctx, h.leader.to, &wire.Tunnel{}) }
}

func (h *serviceHost) fromAnotherHost(t *testing.T) func(context.Context) (net.Conn, error) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	config := certified.Client().Transport.(*http.Transport).TLSClientConfig
	config.ServerName = "example.com"
	port := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { port.Close() })
	go func() {
		if socket, err := port.Accept(); err == nil {
			h.sockets <- socket
			h.acceptTunnel(tls.Server(socket, certified.TLS), "near", "")
		}
	}()
	return func(ctx context.Context) (net.Conn, error) {
		far, err := tunnel.Open(ctx, config, port.Addr().String(), &wire.Tunnel{})
		if err != nil {
			return nil, err
		}
		return tunnel.Counted(far, func(int64, int64) {}), nil
	}
}

// redirected is a listener that imitates package capture. It reports the same original destination for every connection.
type redirected struct {
	net.Listener
	to atomic.Pointer[netip.AddrPort]
}

type redirectedConn struct {
	*net.TCPConn
	to netip.AddrPort
}

func (c redirectedConn) OriginalDestination() netip.AddrPort { return c.to }

func (l *redirected) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return redirectedConn{conn.(*net.TCPConn), *l.to.Load()}, nil
}

// routedGuest plays a sandbox that connects to a service through netguard, and returns the sandbox's end. netguard calls reach to dial
// the service.
func routedGuest(t *testing.T, reach func(context.Context) (net.Conn, error)) net.Conn {
	const name = "git.acme.internal"
	guard := must(netguard.New(netguard.Config{
		CA: must(netguard.NewCA()), Log: slog.New(slog.DiscardHandler),
		Resolve: func(context.Context, string) ([]netip.Addr, error) { return nil, errors.ErrUnsupported },
		Dial:    func(context.Context, netip.AddrPort) (net.Conn, error) { return nil, errors.ErrUnsupported },
	}))
	tcp, udp := &redirected{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}, must(net.ListenPacket("udp", "127.0.0.1:0"))
	link := guard.Attach(tcp, udp, netguard.Hooks{Route: func(ctx context.Context, _ netguard.Route) (netguard.Upstream, error) {
		conn, err := reach(ctx)
		return netguard.Upstream{Conn: conn}, err
	}})
	t.Cleanup(func() { link.Close() })
	rules := []policy.Layer{{Name: "test", Rules: []*api.Rule{{Action: "allow", Net: name + ":80"}}}}
	link.Update(netguard.Settings{Policy: must(policy.Compile(rules, policy.Options{})), Routes: []netguard.Route{{Name: name, Port: 80}}})

	resolver := dns.Client{Timeout: callTimeout}
	reply, _, err := resolver.Exchange(new(dns.Msg).SetQuestion(name+".", dns.TypeA), udp.LocalAddr().String())
	if err != nil || len(reply.Answer) != 1 {
		t.Fatalf("looking up the service gave %v, %v", reply, err)
	}
	tcp.to.Store(new(netip.MustParseAddrPort(reply.Answer[0].(*dns.A).A.String() + ":80")))
	guest := must(net.Dial("tcp", tcp.Addr().String()))
	t.Cleanup(func() { guest.Close() })
	_ = guest.SetDeadline(time.Now().Add(callTimeout)) // never fails on an open socket
	return guest
}

func TestAGuestGetsACleanEndOnlyFromAServiceThatFinished(t *testing.T) {
	near, far := (*serviceHost).fromItself, (*serviceHost).fromAnotherHost
	finish, endSession := func(h *serviceHost) { close(h.finish) }, func(h *serviceHost) { h.endSession() }
	for name, c := range map[string]struct {
		way  func(*serviceHost, *testing.T) func(context.Context) (net.Conn, error)
		then func(*serviceHost)
		want error
	}{
		"a local service finishes":         {near, finish, io.EOF},
		"a local service is cut off":       {near, endSession, syscall.ECONNRESET},
		"a far service finishes":           {far, finish, io.EOF},
		"a far service is cut off":         {far, endSession, syscall.ECONNRESET},
		"the far agent dies":               {far, func(h *serviceHost) { (<-h.sockets).Close() }, syscall.ECONNRESET},
		"the tunnel is admitted no longer": {far, func(h *serviceHost) { h.leader.refuses.Store(true) }, syscall.ECONNRESET},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newServiceHost(t)
			guest, said := routedGuest(t, c.way(h, t)), make([]byte, len("begun"))
			if _, err := io.ReadFull(guest, said); err != nil || string(said) != "begun" {
				t.Fatalf("the guest got %q, %v", said, err)
			}
			c.then(h)
			if _, err := guest.Read(said); !errors.Is(err, c.want) {
				t.Errorf("the guest's connection ended with %v, want %v", err, c.want)
			}
		})
	}
}
