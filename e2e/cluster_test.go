package e2e

import (
	"syscall"
	"testing"
)

// clusterStatus is the JSON of `holdco status`.
type clusterStatus struct {
	Leader  string
	Servers []struct {
		Name           string
		Voter, Healthy bool
	}
	Hosts []struct{ Name, State string }
}

func (m *machine) status() clusterStatus {
	m.t.Helper()
	return decode[clusterStatus](m.t, m.holdco("status", "--json").ok())
}

// awaitHealthy waits until the cluster has exactly the given numbers of healthy voting servers and ready hosts.
func (m *machine) awaitHealthy(servers, hosts int) {
	m.t.Helper()
	eventually(m.t, "the cluster is healthy", func() bool {
		status, voters, ready := m.status(), 0, 0
		for _, s := range status.Servers {
			if s.Voter && s.Healthy {
				voters++
			}
		}
		for _, h := range status.Hosts {
			if h.State == "ready" {
				ready++
			}
		}
		return voters == servers && ready == hosts
	})
}

func TestFirmOutlivesARestartOfEveryNode(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	agents := []*daemon{m.join(server, "agent", "a"), m.join(server, "agent", "b")}
	release := server.gatedCEO()
	before := server.sandboxes()

	agents[0].signal(syscall.SIGKILL)
	agents[1].stop()
	server.stop()
	server = m.node(server.dir, "server", "run", "--listen", server.loggedAddress("listen"))
	for _, agent := range agents {
		m.node(agent.dir, "agent", "run")
	}
	for i, now := range server.sandboxes() {
		if now != before[i] {
			t.Errorf("a sandbox was %+v and is %+v", before[i], now)
		}
	}
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v", f)
	}
}

func TestCancelEndsEverySandbox(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.gatedCEO()
	if f := decode[firm](t, dev.holdco("firm", "cancel", "harbor-light", "--json").ok()); f.Outcome != "cancelled" {
		t.Errorf("the firm is %+v", f)
	}
	contains(t, dev.holdco("firm", "mail", "harbor-light").ok(), "Access granted")
	dev.holdco("firm", "rm", "harbor-light").ok()
	if left, running := dev.sandboxes(), processesUnder(t, dev.dir); len(left)+len(running) > 0 {
		t.Errorf("left: %v %q", left, running)
	}
}
