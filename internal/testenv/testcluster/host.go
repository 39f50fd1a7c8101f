package testcluster

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// Host is a fake host with no agent. It only watches its assignments and renews its lease. The test makes any other calls for it.
type Host struct {
	Name     string
	Identity *pki.Identity
	Conn     *rpc.Conn
	Nodes    wire.NodesClient
	// Stop makes the host silent, as a power cut would.
	Stop func()
	t    *testing.T
	// applied holds the index and the digest of the last assignments that the host received.
	applied atomic.Pointer[wire.RenewRequest]
}

// Description returns the description with which a small host that has the namespace driver would register.
func Description() *api.Host {
	return &api.Host{Level: level.Current, Capacity: &api.Resources{Cpus: 1, Memory: 1 << 30, Disk: 1 << 30}, Programs: []string{"git"},
		Drivers: []*api.Driver{{Name: "namespace", Isolation: "namespace", Images: []string{"host"}}}}
}

// AddHost adds a Host that registers with Description, and runs none of its assignments.
func (s *Server) AddHost(name string) *Host {
	return JoinHost(s.T, s.Token(pki.Agent, ""), name, Description(), func(context.Context, *Host, *wire.Assignments) {})
}

// JoinHost adds a Host to the cluster that issued token, and returns once the host has a lease. The cluster may be in another process.
// Each change of the host's assignments is passed to apply, with a context that ends when the host stops.
func JoinHost(t *testing.T, token, name string, description *api.Host, apply func(context.Context, *Host, *wire.Assignments)) *Host {
	folder := openFolder(t, pki.Agent, name)
	Check(joinCluster(t, folder, token))
	conn := Dial(t, folder.Servers, rpc.Options{TLS: folder.Identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC), RetryTimeout: timeout})
	ctx, cancel := context.WithCancel(t.Context())
	var loops sync.WaitGroup
	h := &Host{Name: name, Identity: folder.Identity, Conn: conn, Nodes: wire.NewNodesClient(conn), t: t, Stop: func() { cancel(); loops.Wait() }}
	t.Cleanup(h.Stop)
	Must(h.Nodes.Register(ctx, description))
	h.applied.Store(&wire.RenewRequest{Digest: h.Assignments().GetDigest()})
	Must(h.Nodes.Renew(ctx, h.applied.Load()))
	loops.Go(func() {
		for rpc.Sleep(ctx, LeaseLength/5) {
			h.renew(ctx)
		}
	})
	loops.Go(func() {
		for h.watch(ctx, apply); rpc.Sleep(ctx, LeaseLength/30); {
			h.watch(ctx, apply)
		}
	})
	return h
}

func (h *Host) renew(ctx context.Context) {
	if lease, err := h.Nodes.Renew(ctx, h.applied.Load()); err == nil {
		h.Conn.SetServers(lease.GetServers())
	}
}

// watch passes each new set of assignments to apply, and confirms it to the servers. It returns when the stream breaks.
func (h *Host) watch(ctx context.Context, apply func(context.Context, *Host, *wire.Assignments)) {
	stream, err := h.Nodes.Watch(ctx, &emptypb.Empty{})
	for err == nil {
		var assignments *wire.Assignments
		if assignments, err = stream.Recv(); err == nil {
			apply(ctx, h, assignments)
			h.applied.Store(&wire.RenewRequest{Applied: assignments.GetIndex(), Digest: assignments.GetDigest()})
			h.renew(ctx) // Renew at once, since a call that changed a rule waits until the host confirms the new assignments.
		}
	}
}

// Assignments asks the servers for the host's current assignments.
func (h *Host) Assignments() *wire.Assignments {
	ctx, cancel := context.WithCancel(h.t.Context())
	defer cancel()
	return Must(Must(h.Nodes.Watch(ctx, &emptypb.Empty{})).Recv())
}
