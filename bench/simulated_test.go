//go:build full

package bench

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/join"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/service"
	"holdco/server"
)

// simulation is real servers in this process, with hosts that run nothing. The first server leads.
type simulation struct {
	t      *testing.T
	leader *server.Server
	folder *node.Folder
	// While renewalsPaused is locked, the hosts don't renew their leases.
	renewalsPaused sync.RWMutex
	// renewOnChange makes the hosts also renew after each change of their assignments, as real agents do.
	renewOnChange atomic.Bool
}

func simulate(t *testing.T, servers int) *simulation {
	s, log := &simulation{t: t}, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	server.TuneGC()
	for i := range servers {
		folder, err := node.Open(t.TempDir(), pki.Server)
		check(t, err)
		folder.Settings = node.Settings{Name: fmt.Sprint("s", i), Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Site: "127.0.0.1:0"}
		ports, err := node.Bind(folder.Settings)
		check(t, err)
		t.Cleanup(ports.Close)
		folder.Local = node.Local(ports.TLS)
		if i == 0 {
			check(t, server.Init(folder, folder.Local))
		} else {
			invitation, err := join.Parse(s.token(pki.Server), pki.Server)
			check(t, err)
			check(t, join.Cluster(t.Context(), folder, invitation))
		}
		started, err := server.Start(server.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: log,
			Extend: service.Extend(service.Config{Site: ports.Site, SiteDomain: "localhost", Log: log})})
		check(t, err)
		t.Cleanup(func() { started.Close() })
		check(t, started.Ready(t.Context()))
		if i == 0 {
			s.leader, s.folder = started, folder
		}
	}
	return s
}

func (s *simulation) dial(config api.Config) *api.Client {
	client, err := api.Dial(s.t.Context(), config)
	check(s.t, err)
	s.t.Cleanup(func() { client.Close() })
	return client
}

func (s *simulation) token(role string) string {
	token, err := s.dial(api.Config{DataDir: s.folder.Dir}).CreateToken(s.t.Context(), &api.CreateTokenRequest{Role: role})
	check(s.t, err)
	return token.GetToken()
}

// simulatedHost is a host that runs nothing. It has no certificate of its own: its calls pose as calls that another server has
// forwarded to the leader on its behalf. That lets thousands of hosts share one connection.
type simulatedHost struct {
	wire.NodesClient
	conn *rpc.Conn
	ctx  context.Context
	name string
}

// addHosts adds hosts, and returns once each has registered and holds a lease, which it renews every 3 s. heard is called with
// each new or changed assignment of a host.
func (s *simulation) addHosts(count int, heard func(*simulatedHost, *wire.Assignment)) {
	conn := rpc.Dial([]string{s.folder.Local}, rpc.Options{TLS: s.folder.Identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC), RetryTimeout: waitTimeout})
	s.t.Cleanup(func() { conn.Close() })
	var all errgroup.Group
	all.SetLimit(128)
	for i := range count {
		h := &simulatedHost{NodesClient: wire.NewNodesClient(conn), conn: conn, name: fmt.Sprintf("host-%04d", i)}
		h.ctx = metadata.AppendToOutgoingContext(s.t.Context(), "holdco-forwarded-for", pki.Agent+"/"+h.name+"/"+h.name)
		all.Go(func() error { return s.runHost(h, heard) })
	}
	check(s.t, all.Wait())
}

func (s *simulation) runHost(h *simulatedHost, heard func(*simulatedHost, *wire.Assignment)) error {
	if _, err := h.Register(h.ctx, &api.Host{Arch: "amd64", Capacity: &api.Resources{Cpus: 64, Memory: 256 << 30, Disk: 2 << 40},
		Drivers: []*api.Driver{{Name: "namespace", Isolation: "namespace", Images: []string{wire.HostImage}, Enforces: []string{"cpus", "memory", "disk", "pids", "exec", "fs"}}}}); err != nil {
		return err
	}
	stream, err := h.Watch(h.ctx, &emptypb.Empty{})
	if err != nil {
		return err
	}
	var applied atomic.Pointer[wire.RenewRequest]
	receive := func() error {
		news, err := stream.Recv()
		applied.Store(&wire.RenewRequest{Applied: news.GetIndex(), Digest: news.GetDigest()})
		for _, assignment := range news.GetSandboxes() {
			heard(h, assignment)
		}
		return err
	}
	renew := func() error {
		s.renewalsPaused.RLock()
		defer s.renewalsPaused.RUnlock()
		_, err := h.Renew(h.ctx, applied.Load())
		return err
	}
	if err := receive(); err != nil {
		return err
	}
	go func() {
		for h.check(receive()) {
			if s.renewOnChange.Load() {
				h.check(renew())
			}
		}
	}()
	go func() {
		const every = 3 * time.Second
		for wait := rand.N(every); rpc.Sleep(h.ctx, wait) && h.check(renew()); wait = every {
		}
	}()
	return renew()
}

// check reports whether err is nil. While the benchmark is still running, it panics on an error, which would spoil the measurement.
func (h *simulatedHost) check(err error) bool {
	if err != nil && h.ctx.Err() == nil {
		panic(h.name + ": " + err.Error())
	}
	return err == nil
}

func (h *simulatedHost) report(sandbox *api.Sandbox, state string) {
	_, err := h.Report(h.ctx, &wire.ReportRequest{Sandbox: wire.PlacementOf(sandbox), State: state})
	h.check(err)
}

// inParallel calls do for each i below count, from the given number of goroutines.
func inParallel(t *testing.T, count, workers int, do func(i int) error) {
	var next atomic.Int64
	var all errgroup.Group
	for range workers {
		all.Go(func() (err error) {
			for i := next.Add(1); err == nil && i <= int64(count); i = next.Add(1) {
				err = do(int(i - 1))
			}
			return err
		})
	}
	check(t, all.Wait())
}
