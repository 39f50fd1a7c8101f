//go:build full

package bench

import (
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

var sandboxesFlag = flag.Int("sandboxes", 100_000, "how many the placement row places, on a twentieth as many hosts")

var _ = row("placement", func(t *testing.T) {
	const rounds, clients = 5, 256
	s, hosts := simulate(t, 3), *sandboxesFlag/20
	var pending sync.WaitGroup
	s.addHosts(hosts, func(h *simulatedHost, a *wire.Assignment) {
		switch info := a.GetSandbox().GetInfo(); {
		case info.GetState() == wire.Starting && s.renewOnChange.Load():
			go h.report(info, wire.Running)
		default:
			pending.Done()
		}
	})
	token, submitted := s.token("admin"), 0
	conns := make([]*api.Client, 4)
	for i := range conns {
		conns[i] = s.dial(api.Config{Token: token, Addr: s.folder.Local})
	}
	place := func(count int) float64 {
		began := time.Now()
		pending.Add(count)
		inParallel(t, count, clients, func(i int) error {
			profile := &api.Profile{Isolation: "namespace", Memory: int64(1+i%4) << 28, Rules: []*api.Rule{{Action: "allow", Net: "origin.test"}}}
			_, err := conns[i%len(conns)].CreateSandbox(t.Context(), &api.CreateSandboxRequest{Name: fmt.Sprint("box-", submitted+i), Profile: profile})
			return err
		})
		pending.Wait()
		submitted += count
		return float64(count) / time.Since(began).Seconds()
	}
	bare := side{"bare Raft applies", func() float64 {
		s.renewalsPaused.Lock()
		rate := bareRaft(t, clients).PerSecond
		s.renewalsPaused.Unlock()
		// Lease renewals were paused while the baseline was measured, and the servers place nothing on a host that has stopped
		// renewing. So wait until every host is healthy again.
		check(t, s.leader.State().Until(t.Context(), func(view *fsm.View) (bool, error) {
			return !slices.ContainsFunc(fsm.List[*api.Host](view, ""), func(h *api.Host) bool { return h.GetFault() != nil }), nil
		}))
		return rate
	}}
	all := interleave(rounds, side{"placements", func() float64 { return place(*sandboxesFlag / rounds) }}, bare)
	report(fmt.Sprintf("%d sandboxes, each until its host has it; %d simulated hosts, 3 servers, %d clients", submitted, hosts, clients),
		"a second", all[0], all[1], atLeast(0.2))
	for i := range hosts {
		if got := len(fsm.Values[*wire.Sandbox](s.leader.State().View().Group(fmt.Sprintf("host/host-%04d", i)))); got != 20 {
			t.Fatalf("host %d has %d sandboxes, and not its share", i, got)
		}
	}
	s.renewOnChange.Store(true)
	all = interleave(3, side{"starts", func() float64 { return place(hosts) }}, bare)
	report("More, each until it counts as running, with the report and the renewals that an agent would send", "a second", all[0], all[1], target{})
})
