package server

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/scheduler"
)

const maxHostSize = 64 << 10

func (n nodes) Register(ctx context.Context, host *api.Host) (*emptypb.Empty, error) {
	if proto.Size(host) > maxHostSize {
		return nil, status.Error(codes.InvalidArgument, "a host's labels and drivers take more than 64 KiB; set fewer labels")
	}
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
		host := proto.CloneOf(host)
		host.Name, host.State = callOf(ctx).peer.Name, wire.Joining // until its first lease
		old := fsm.Get[*api.Host](tx.View, host.GetName())
		if old != nil {
			host.State = old.GetState()
		}
		if !proto.Equal(host, old) {
			tx.Put(host.GetName(), "", host)
		}
		return nil
	})
}

func (n nodes) Renew(ctx context.Context, r *wire.RenewRequest) (*wire.Lease, error) {
	c := callOf(ctx)
	current, err := n.assignments(n.state.View(), c.peer.Name)
	if err != nil {
		return nil, err
	}
	reply := &wire.Lease{Servers: n.serverAddresses()}
	if !c.term.leases.renew(c.peer.Name, r, current, time.Now()) {
		return reply, nil
	}
	reply.Term = durationpb.New(leaseTerm)
	return reply, n.setHostState(ctx, c.peer.Name, wire.Ready)
}

func (s *Server) setHostState(ctx context.Context, name, state string) error {
	return s.Update(ctx, func(tx *fsm.Tx) error {
		if host := fsm.Get[*api.Host](tx.View, name); host != nil && host.GetState() != state {
			host = proto.CloneOf(host)
			host.State = state
			tx.Put(name, "", host)
			if state == wire.Down {
				forgetDeleted(tx, name)
			}
		}
		return nil
	})
}

// watchHosts marks the hosts that have long had no lease as down.
func (s *Server) watchHosts(ctx context.Context, leases *leases) {
	firstSeen := map[string]time.Time{}
	for rpc.Sleep(ctx, time.Second) {
		for _, host := range fsm.List[*api.Host](s.state.View(), "") {
			name := host.GetName()
			if firstSeen[name].IsZero() {
				firstSeen[name] = time.Now()
			}
			if host.GetState() == wire.Down || min(time.Since(leases.granted(name)), time.Since(firstSeen[name])) < downAfter {
				continue
			}
			if s.setHostState(ctx, name, wire.Down) == nil {
				s.log.Warn("a host is down", "host", name)
			}
		}
	}
}

// Enforced returns once each of hosts has put in force all that is committed now, or has no lease
// and so lets nothing through. It is for the handler of a call.
func (s *Server) Enforced(ctx context.Context, hosts []string) error {
	view, leases := s.state.View(), callOf(ctx).term.leases
	for _, host := range hosts {
		want, err := s.assignments(view, host)
		if err != nil {
			return err
		}
		for {
			left, changed := leases.pending(host, want, time.Now())
			if left == 0 {
				break
			}
			select {
			case <-changed:
			case <-time.After(left):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// enforcedEverywhere is Enforced for every host that holds a sandbox.
func (s *Server) enforcedEverywhere(ctx context.Context) error {
	var busy []string
	for _, host := range talliedHosts(s.state.View()) {
		if host.GetSandboxes() > 0 {
			busy = append(busy, host.GetName())
		}
	}
	return s.Enforced(ctx, busy)
}

func talliedHosts(view *fsm.View) []*api.Host {
	hosts := fsm.List[*api.Host](view, "")
	for i, host := range hosts {
		hosts[i] = proto.CloneOf(host)
	}
	scheduler.Tally(hosts, fsm.List[*wire.Sandbox](view, ""))
	return hosts
}

func (e engine) ListHosts(context.Context, *emptypb.Empty) (*api.ListHostsResponse, error) {
	return &api.ListHostsResponse{Hosts: talliedHosts(e.state.View())}, nil
}

// agentOf calls a host's agent.
func (s *Server) agentOf(host *api.Host) (wire.HostsClient, error) {
	conn, err := s.peers.Get(pki.Peer{Role: pki.Agent, Name: host.GetName()}, host.GetAddress())
	return wire.NewHostsClient(conn), err
}
