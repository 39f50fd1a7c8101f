package service_test

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/join"
	"holdco/internal/level"
	"holdco/internal/node"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/service"
	"holdco/server"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster is a real server, with hosts that are only certificates: the test speaks for them.
type cluster struct {
	*api.Client
	t      *testing.T
	state  *fsm.FSM
	server *server.Server
	folder *node.Folder
	ports  *node.Ports
	stop   func()
}

func start(t *testing.T) cluster {
	return startServer(t, "s", func(folder *node.Folder) error { return server.Init(folder, folder.Local) })
}

// addServer returns the cluster as a new follower serves it.
func (c cluster) addServer(name string) cluster {
	token := must(join.Parse(c.token(pki.Server, ""), pki.Server))
	return startServer(c.t, name, func(folder *node.Folder) error { return join.Cluster(c.t.Context(), folder, token) })
}

func startServer(t *testing.T, name string, enrol func(*node.Folder) error) cluster {
	folder := must(node.Open(t.TempDir(), pki.Server))
	folder.Settings = node.Settings{Name: name, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Site: "127.0.0.1:0"}
	t.Cleanup(func() { folder.Close() })
	return serve(t, folder, enrol)
}

// restart returns the cluster in a new term, at new addresses.
func (c cluster) restart() cluster {
	c.stop()
	return serve(c.t, c.folder, func(*node.Folder) error { return nil })
}

func serve(t *testing.T, folder *node.Folder, enrol func(*node.Folder) error) cluster {
	ports, log := must(node.Bind(folder.Settings)), slog.New(slog.DiscardHandler)
	folder.Local = node.Local(ports.TLS)
	must(0, enrol(folder))
	s := must(server.Start(server.Config{Folder: folder, Ports: ports, Address: folder.Local, Log: log,
		Extend: service.Extend(service.Config{Site: ports.Site, SiteDomain: "localhost", Log: log})}))
	must(0, s.Ready(t.Context()))
	client := must(api.Dial(t.Context(), api.Config{DataDir: folder.Dir}))
	stop := sync.OnceFunc(func() {
		client.Close()
		s.Close()
		ports.Close()
	})
	t.Cleanup(stop)
	return cluster{client, t, s.State(), s, folder, ports, stop}
}

func (c cluster) token(role, firm string) string {
	return must(c.CreateToken(c.t.Context(), &api.CreateTokenRequest{Role: role, Firm: firm})).GetToken()
}

func (c cluster) dial(address string, options rpc.Options) *rpc.Conn {
	conn := must(rpc.Dial([]string{address}, options))
	c.t.Cleanup(func() { conn.Close() })
	return conn
}

// connect calls the --listen port with a token, or with none.
func (c cluster) connect(token string) grpc.ClientConnInterface {
	return c.dial(c.folder.Local, rpc.Options{Token: token, TLS: pki.Pinned(c.folder.Identity.Pin(), pki.Peer{Role: pki.Server}, pki.GRPC)})
}

type host struct {
	officerpc.DeskClient
	nodes    wire.NodesClient
	conn     *rpc.Conn
	identity *pki.Identity
}

func (c cluster) join(name string) host {
	ctx, folder := c.t.Context(), must(node.Open(c.t.TempDir(), pki.Agent))
	defer folder.Close()
	folder.Settings.Name = name
	token := must(c.CreateToken(ctx, &api.CreateTokenRequest{Role: pki.Agent}))
	must(0, join.Cluster(ctx, folder, must(join.Parse(token.GetToken(), pki.Agent))))
	conn := must(rpc.Dial(folder.Servers, rpc.Options{TLS: folder.Identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC)}))
	c.t.Cleanup(func() { conn.Close() })
	h := host{officerpc.NewDeskClient(conn), wire.NewNodesClient(conn), conn, folder.Identity}
	must(h.nodes.Register(ctx, &api.Host{Level: level.Current, Capacity: &api.Resources{Cpus: 1, Memory: 1 << 30, Disk: 1 << 30},
		Drivers: []*api.Driver{{Name: "namespace", Isolation: "namespace", Images: []string{"host"}}}}))
	must(h.nodes.Renew(ctx, &wire.RenewRequest{Digest: h.assignments(c.t).GetDigest()}))
	go func() { // A host that stops renewing is soon given no sandboxes.
		for rpc.Sleep(ctx, time.Second) {
			_, _ = h.nodes.Renew(ctx, &wire.RenewRequest{Applied: c.state.View().Index})
		}
	}()
	return h
}

func (h host) assignments(t *testing.T) *wire.Assignments {
	return must(must(h.nodes.Watch(t.Context(), &emptypb.Empty{})).Recv())
}

// placed waits for a sandbox to get its host.
func (c cluster) placed(name, host string) *wire.Placement {
	for range 6000 {
		if sandbox, err := c.GetSandbox(c.t.Context(), &api.Name{Name: name}); err == nil && sandbox.GetHost() == host {
			return wire.PlacementOf(sandbox)
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.t.Fatalf("%s was not placed on %s", name, host)
	return nil
}
