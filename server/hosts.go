package server

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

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
	c := callOf(ctx)
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
		if err := takeHost(tx, c, host.GetAddress()); err != nil {
			c.term.contacts.copyRefused(c.peer.Name, host.GetAddress(), time.Now())
			return err
		}
		moveOffOlderHost(tx, c.peer.Name, host.GetLevel())
		host := proto.CloneOf(host)
		host.Name, host.State = c.peer.Name, wire.Joining // The host stays Joining until it gets its first lease.
		old := fsm.Get[*api.Host](tx.View, host.GetName())
		if old != nil {
			host.State = old.GetState()
		}
		host.Fault, host.ClockOffset, host.DrainObstacle, host.RefusedCopy = old.GetFault(), nil, "", ""
		host.Draining = old.GetDraining()
		if host.GetState() != wire.Removing && !proto.Equal(host, old) {
			tx.Put(host.GetName(), "", host)
		}
		return nil
	})
}

func (n nodes) Renew(ctx context.Context, r *wire.RenewRequest) (*wire.Lease, error) {
	c := callOf(ctx)
	current, err := n.assignmentsDigest(c.term, c.peer.Name)
	if err != nil {
		return nil, err
	}
	reply := &wire.Lease{Servers: n.serverAddresses(), Time: timestamppb.New(n.Now())}
	if r.GetWantCertificate() {
		if reply.Certificate, err = n.reissue(c.peer); err != nil {
			return nil, err
		}
	}
	if !c.term.leases.renew(c.peer.Name, r, current, time.Now()) {
		return reply, nil
	}
	c.term.contacts.granted(c.peer.Name, r.GetClockOffset(), time.Now())
	reply.Term = durationpb.New(c.term.leases.length)
	return reply, n.Update(ctx, func(tx *fsm.Tx) error {
		if err := holdHost(tx, c, c.instance); err != nil {
			return err
		}
		if host := fsm.Get[*api.Host](tx.View, c.peer.Name); host.GetState() == wire.Joining || host.GetState() == wire.Down {
			editHost(tx, c.peer.Name, func(host *api.Host) { host.State = wire.Ready })
		}
		return nil
	})
}

// editHost changes a host's row, if the host exists.
func editHost(tx *fsm.Tx, name string, change func(*api.Host)) {
	if host := proto.CloneOf(fsm.Get[*api.Host](tx.View, name)); host != nil {
		change(host)
		tx.Put(name, "", host)
	}
}

func (e engine) DrainHost(ctx context.Context, r *api.DrainHostRequest) (*api.Host, error) {
	err := e.Update(ctx, func(tx *fsm.Tx) error {
		editHost(tx, r.GetName(), func(host *api.Host) { host.Draining = !r.GetUndo() })
		_, err := find[*api.Host](tx.View, "host", r.GetName())
		return err
	})
	for _, host := range e.hostsForUsers(ctx) {
		if host.GetName() == r.GetName() {
			return host, err
		}
	}
	return nil, cmp.Or(err, errNoLeader)
}

// expireHosts runs on the leader, and marks down or removes the hosts that have had no lease for downAfter. It does not count the
// time in which this server could not grant leases, as when its process was paused or its disk hung.
func (s *Server) expireHosts(t *term) {
	ctx, leases, downAfter := t.ctx, t.leases, t.leases.downAfter()
	firstSeen, checked := map[string]time.Time{}, time.Now()
	for rpc.Sleep(ctx, time.Second) {
		if t.verify(ctx) != nil {
			continue
		}
		now := time.Now()
		if now.Sub(checked) > maxCheckGap {
			leases.restartTimers(now)
		}
		checked = now
		seen := map[string]time.Time{}
		for _, host := range fsm.List[*api.Host](s.state.View(), "") {
			name := host.GetName()
			seen[name] = cmp.Or(firstSeen[name], time.Now())
			if host.GetState() == wire.Down || time.Since(seen[name]) < downAfter && host.GetState() == wire.Joining || !leases.blockIfExpired(name, now) {
				continue
			}
			err := s.Update(ctx, func(tx *fsm.Tx) error {
				if fsm.Get[*api.Host](tx.View, name).GetState() == wire.Removing {
					return deleteHost(tx, name)
				}
				return markHostDown(tx, name, downAfter)
			})
			if err == nil {
				leases.unblock(name, s.state.View().Index)
				s.log.Warn("a host has had no lease for "+downAfter.String()+", so its sandboxes are replaced", "host", name)
			}
		}
		for name := range firstSeen {
			if seen[name].IsZero() {
				t.assignments.forget(name)
			}
		}
		firstSeen = seen
	}
}

// Enforced waits until none of hosts can act on outdated rules. Each host must either apply everything committed so far, or let its
// lease end, after which it blocks its sandboxes' traffic. ctx must be that of a gRPC call, because it carries the leader's term.
func (s *Server) Enforced(ctx context.Context, hosts []string) error {
	t := callOf(ctx).term
	for _, host := range hosts {
		want, err := s.assignmentsDigest(t, host)
		if err != nil {
			return err
		}
		for {
			left, changed := t.leases.waitTime(host, want, time.Now())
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
	for _, host := range hostsWithLoad(s.state.View()) {
		if host.GetSandboxes() > 0 {
			busy = append(busy, host.GetName())
		}
	}
	return s.Enforced(ctx, busy)
}

func hostsWithLoad(view *fsm.View) []*api.Host {
	hosts := fsm.List[*api.Host](view, "")
	for i, host := range hosts {
		hosts[i] = proto.CloneOf(host)
		hosts[i].State = displayState(host)
	}
	scheduler.SetLoads(hosts, fsm.List[*wire.Sandbox](view, ""))
	return hosts
}

// hostsForUsers returns the hosts as the API shows them, including the fields that the leader computes and does not store.
func (s *Server) hostsForUsers(ctx context.Context) []*api.Host {
	view := s.state.View()
	hosts := hostsWithLoad(view)
	_, obstacles := planDrains(view, s.Now())
	for _, host := range hosts {
		host.DrainObstacle = obstacles[host.GetName()]
		callOf(ctx).term.contacts.describe(host, time.Now())
	}
	return hosts
}

func (e engine) ListHosts(ctx context.Context, _ *emptypb.Empty) (*api.ListHostsResponse, error) {
	return &api.ListHostsResponse{Hosts: e.hostsForUsers(ctx)}, nil
}

// agentOf returns a client for calls to a host's agent.
func (s *Server) agentOf(host *api.Host) wire.HostsClient {
	return wire.NewHostsClient(s.peers.Get(pki.Peer{Role: pki.Agent, Name: host.GetName()}, host.GetAddress()))
}
