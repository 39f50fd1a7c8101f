package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/node"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/server"
)

func must[T any](value T, err error) T { return testcluster.Must(value, err) }

// metric returns the value of one of a server's metrics.
func metric(s *testcluster.Server, name string) (value int) {
	response, err := http.Get("http://" + node.Local(s.Ports.HTTP) + "/metrics")
	testcluster.Check(err)
	defer response.Body.Close()
	_, rest, _ := strings.Cut(string(must(io.ReadAll(response.Body))), "\n"+name+" ")
	must(fmt.Sscan(rest, &value))
	return value
}

func TestLeasesCostNoWrites(t *testing.T) {
	t.Parallel()
	s := testcluster.Start(t)
	s.StartIdleAgent("a")
	s.StartIdleAgent("b")
	// Listing events makes the hosts send any unsent events now, so that storing those causes no Raft write later in the test.
	testcluster.ReadAll(s.ListEvents(t.Context(), &api.ListEventsRequest{}))
	const renewals = `holdco_server_calls_total{code="OK",method="/holdco.wire.Nodes/Renew"}`
	index, renewed := metric(s, "holdco_raft_applied_index"), metric(s, renewals)
	testcluster.Eventually(t, "leases are renewed", func() bool { return metric(s, renewals) >= renewed+6 })
	if now := metric(s, "holdco_raft_applied_index"); now != index {
		t.Errorf("the log went from entry %d to %d", index, now)
	}
}

// twoSandboxesOnA adds the host "a", runs the sandboxes "movable" and "pinned" on it, and returns it. It also adds an
// empty host, "b", to which the sandboxes could move.
func twoSandboxesOnA(s *testcluster.Server) *testcluster.Host {
	ctx, host := s.T.Context(), s.AddHost("a")
	for sandbox, wiring := range map[string]*wire.Wiring{"movable": {Movable: true}, "pinned": {}} {
		testcluster.Check(s.Engine.Update(ctx, func(tx *fsm.Tx) error {
			return server.AddSandbox(tx, sandbox, "", &api.Profile{Isolation: "namespace"}, wiring)
		}))
		placed := s.AwaitSandbox(sandbox, func(sandbox *api.Sandbox) bool { return sandbox.GetHost() == "a" })
		must(host.Nodes.Report(ctx, &wire.ReportRequest{Sandbox: wire.PlacementOf(placed), State: wire.Running}))
	}
	s.AddHost("b")
	return host
}

// lastLease stops a host's agent, renews the host's lease one last time, and returns the time at which that lease ends.
func lastLease(t *testing.T, host *testcluster.Host) time.Time {
	host.Stop()
	asked := time.Now()
	lease := must(host.Nodes.Renew(t.Context(), &wire.RenewRequest{Digest: host.Assignments().GetDigest()}))
	if lease.GetTerm().AsDuration() != testcluster.LeaseLength {
		t.Fatalf("the lease is %v", lease)
	}
	return asked.Add(testcluster.LeaseLength)
}

func onHostB(sandbox *api.Sandbox) bool { return sandbox.GetHost() == "b" }

func TestASandboxMovesOnlyAfterItsHostsLeaseHasEnded(t *testing.T) {
	t.Parallel()
	s := testcluster.Start(t)
	a := twoSandboxesOnA(s)
	before := must(s.GetSandbox(t.Context(), &api.Name{Name: "movable"}))
	leaseEnds := lastLease(t, a)

	after := s.AwaitSandbox("movable", onHostB)
	if early := time.Until(leaseEnds); early > 0 || after.GetEpoch() <= before.GetEpoch() {
		t.Errorf("%s before the lease ended, the sandbox is %v", early, after)
	}
	if _, err := a.Nodes.Report(t.Context(), &wire.ReportRequest{Sandbox: wire.PlacementOf(before), State: wire.Failed}); err == nil {
		t.Error("the old host may still report on the sandbox")
	}
	if pinned := must(s.GetSandbox(t.Context(), &api.Name{Name: "pinned"})); pinned.GetHost() != "a" || pinned.GetState() == wire.Failed {
		t.Errorf("a sandbox that can't move does not wait for its host: %v", pinned)
	}
}

func TestARemovedHostKeepsItsSandboxesUntilItsLeaseHasEnded(t *testing.T) {
	t.Parallel()
	s := testcluster.Start(t)
	a := twoSandboxesOnA(s)
	if _, err := s.RemoveHost(t.Context(), &api.RemoveHostRequest{Name: "a"}); err == nil || !strings.Contains(err.Error(), "pinned") {
		t.Fatalf("removing a host with a sandbox that can't move gives %v", err)
	}
	leaseEnds := lastLease(t, a)
	go s.RemoveHost(t.Context(), &api.RemoveHostRequest{Name: "a", Force: true}) //nolint:errcheck // If the call fails, the wait below fails the test.

	s.AwaitSandbox("movable", onHostB)
	if early := time.Until(leaseEnds); early > 0 {
		t.Errorf("the sandbox moved %s before the lease ended", early)
	}
	s.AwaitSandbox("pinned", func(sandbox *api.Sandbox) bool { return sandbox.GetState() == wire.Failed })
	if _, err := a.Nodes.Renew(t.Context(), &wire.RenewRequest{}); err == nil || !strings.Contains(err.Error(), "removed") {
		t.Errorf("the removed host asks for a lease, and gets %v", err)
	}
}

func TestANewRuleWaitsForTheLeaseOfASilentHost(t *testing.T) {
	t.Parallel()
	s := testcluster.Start(t)
	leaseEnds := lastLease(t, twoSandboxesOnA(s))
	must(s.AddRule(t.Context(), &api.LayerRule{Layer: "global", Rule: &api.Rule{Action: "deny", Net: "example.com"}}))
	if early := time.Until(leaseEnds); early > 0 {
		t.Errorf("the call returned while a host that lacks the rule had %s of its lease left", early)
	}
}

func TestANewLeaderWaitsForTheLeasesThatTheLastOneGranted(t *testing.T) {
	t.Parallel()
	s := testcluster.Start(t)
	leaseEnds := lastLease(t, twoSandboxesOnA(s))
	s = s.Restart()
	s.AwaitSandbox("movable", func(sandbox *api.Sandbox) bool { return sandbox.GetHost() != "a" })
	if early := time.Until(leaseEnds); early > 0 {
		t.Errorf("the sandbox was taken from its host %s before the lease ended", early)
	}
	if hosts := must(s.ListHosts(t.Context(), &emptypb.Empty{})).GetHosts(); hosts[0].GetState() != wire.Down {
		t.Errorf("the hosts are %v", hosts)
	}
}
