package server

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
)

// This file finds the faults of hosts that are not down. A host may have stopped renewing its lease, be unreachable for other
// nodes, or have work that waits for disk space. The fault is stored in the host's row, where the scheduler and the extension read
// it.

// A review reads every host, so the pause between reviews is reviewPerHost for each host. It is at least reviewInterval, and at most
// half of maxReviewGap.
const (
	reviewInterval = 250 * time.Millisecond
	reviewPerHost  = 500 * time.Microsecond
)

// runHostReviews runs on the leader, and keeps each host's fault up to date.
func (s *Server) runHostReviews(t *term) {
	for pause := reviewInterval; rpc.Sleep(t.ctx, pause); {
		hosts := fsm.List[*api.Host](s.state.View(), "")
		pause = min(max(reviewInterval, time.Duration(len(hosts))*reviewPerHost), maxReviewGap/2)
		faults, due := t.contacts.review(hosts, time.Now())
		for _, host := range due {
			go s.probeHost(t, host)
		}
		hosts = slices.DeleteFunc(hosts, func(host *api.Host) bool { return faults[host.GetName()].reason == host.GetFault().GetReason() })
		if len(hosts) == 0 {
			continue
		}
		if err := s.storeFaults(t.ctx, hosts, faults); err != nil {
			s.log.Debug("the hosts' faults were not stored", "error", err) // The next review tries again.
		}
	}
}

func (s *Server) probeHost(t *term, host *api.Host) {
	config := s.identity.ClientTLS(pki.Peer{Role: pki.Agent, Name: host.GetName()}, pki.Tunnel)
	t.contacts.probed(host, tunnel.Probe(t.ctx, config, host.GetAddress()), time.Now())
}

// trackUpload records the outcome of an agent's upload. If the servers have no room for the blob, the host gets a wire.Holding fault.
func trackUpload(ctx context.Context, err error) {
	c := callOf(ctx)
	if c.peer.Role != pki.Agent || c.term == nil {
		return
	}
	if err == nil {
		c.term.contacts.uploaded(c.peer.Name, "", time.Now())
	} else if status.Code(err) == codes.Unavailable {
		c.term.contacts.uploaded(c.peer.Name, status.Convert(err).Message(), time.Now())
	}
}

func (s *Server) storeFaults(ctx context.Context, hosts []*api.Host, faults map[string]hostFault) error {
	err := s.Update(ctx, func(tx *fsm.Tx) error {
		for _, seen := range hosts {
			var stored *api.HostFault
			if f, ok := faults[seen.GetName()]; ok {
				stored = &api.HostFault{Kind: f.kind, Reason: f.reason, Since: timestamppb.New(tx.Now.Add(-f.age))}
			}
			editHost(tx, seen.GetName(), func(host *api.Host) { host.Fault = stored })
		}
		return nil
	})
	for _, host := range hosts {
		if f := faults[host.GetName()]; err == nil && f.kind == wire.Unreachable {
			s.log.Warn("a host is unreachable, so it takes no sandboxes", "host", host.GetName(), "cause", f.reason)
		}
	}
	return err
}

type hostFault struct {
	kind, reason string
	// age is how long ago the fault began.
	age time.Duration
}

func silentFault(host string, age time.Duration) hostFault {
	return hostFault{wire.Silent, fmt.Sprintf("host %s has stopped renewing its lease; check that its agent runs, and can reach the servers", host), age}
}

func holdingFault(host, cause string) hostFault {
	return hostFault{kind: wire.Holding, reason: fmt.Sprintf("work waits on host %s: %s", host, cause)}
}

func unreachableFault(host *api.Host, from, cause string) hostFault {
	return hostFault{kind: wire.Unreachable, reason: fmt.Sprintf("%s can't reach host %s at %s (%s); open that port to the other nodes, or correct its --advertise",
		from, host.GetName(), host.GetAddress(), cause)}
}

// blameForTunnels decides which hosts to mark unreachable when tunnels between hosts fail, although the leader can reach them all. It
// repeatedly marks the host with the most failed tunnels, until no tunnel fails between the unmarked hosts. So if one host can't reach
// any other, that host is marked, and not all the others.
func blameForTunnels(hosts []*api.Host) map[string]hostFault {
	type failure struct{ from, to *api.Host }
	var failures []failure
	for _, from := range hosts {
		if len(from.GetCannotReach()) == 0 { // This is the fast path for nearly every host.
			continue
		}
		for _, address := range slices.Sorted(maps.Keys(from.GetCannotReach())) {
			if i := slices.IndexFunc(hosts, func(to *api.Host) bool { return to != from && to.GetAddress() == address }); i >= 0 {
				failures = append(failures, failure{from, hosts[i]})
			}
		}
	}
	faults := map[string]hostFault{}
	for len(failures) > 0 {
		parts := map[*api.Host]int{}
		for _, f := range failures {
			parts[f.from]++
			parts[f.to]++
		}
		worst, example := failures[0].to, failures[0]
		for _, f := range failures {
			for _, host := range []*api.Host{f.to, f.from} {
				if parts[host] > parts[worst] {
					worst, example = host, f
				}
			}
		}
		faults[worst.GetName()] = unreachableFault(example.to, "host "+example.from.GetName(), example.from.GetCannotReach()[example.to.GetAddress()])
		failures = slices.DeleteFunc(failures, func(f failure) bool { return f.from == worst || f.to == worst })
	}
	return faults
}

// displayState returns a host's state as users see it. A ready host that takes no sandboxes shows the reason, such as "draining".
func displayState(host *api.Host) string {
	switch {
	case host.GetState() != wire.Ready:
		return host.GetState()
	case host.GetFault() != nil:
		return host.GetFault().GetKind()
	case slices.ContainsFunc(host.GetDrivers(), func(d *api.Driver) bool { return d.GetFailure() != "" }):
		return wire.Broken
	case host.GetDraining():
		return wire.Draining
	}
	return wire.Ready
}

// HostFaultOf returns the host fault that keeps a running sandbox from working, or nil. The fault may be on the sandbox's own
// host, or on the host of a sandbox that one of its routes leads to.
func HostFaultOf(view *fsm.View, sandbox *wire.Sandbox) *api.HostFault {
	host := fsm.Get[*api.Host](view, sandbox.GetInfo().GetHost())
	if kind := host.GetFault().GetKind(); kind == wire.Silent || kind == wire.Holding {
		return host.GetFault()
	}
	for _, route := range wire.AllRoutes(sandbox.GetWiring()) {
		far := fsm.Get[*api.Host](view, fsm.Get[*wire.Sandbox](view, route.GetSandbox()).GetInfo().GetHost())
		if far == nil || far == host {
			continue
		}
		if far.GetFault().GetKind() == wire.Unreachable {
			return far.GetFault()
		}
		if cause, fails := host.GetCannotReach()[far.GetAddress()]; fails {
			return &api.HostFault{Kind: wire.Unreachable, Reason: unreachableFault(far, "host "+host.GetName(), cause).reason}
		}
	}
	return nil
}
