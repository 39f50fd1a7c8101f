package e2e

import (
	"strings"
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

// awaitHealthy waits for so many healthy voters and ready hosts.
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

// gate is the lines of a playbook's command that hold it up.
const gate = `          touch /workspace/waiting
          for i in $(seq 2000); do [ -e /workspace/go ] && break; sleep 0.25; done
`

// gatedFirm starts a news firm whose engineer waits, in the middle of a turn, until release is called.
func (m *machine) gatedFirm() (release func(*machine)) {
	m.t.Helper()
	return m.gatedBy(newsPortal(m.t, "          git init -q\n", gate+"          git init -q\n"))
}

func (m *machine) gatedBy(script string) (release func(*machine)) {
	m.t.Helper()
	m.holdco("firm", "start", scriptedFirm(m.t, script)).ok()
	eventually(m.t, "the engineer is at work", func() bool {
		return m.holdco("sandbox", "exec", engineerBox, "--", "test", "-e", "waiting").status == 0
	})
	return func(m *machine) {
		m.t.Helper()
		m.holdco("sandbox", "exec", engineerBox, "--", "touch", "go").ok()
		m.holdco("firm", "steps", "harbor-light", "--follow").ok()
	}
}

func TestFirmOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	m := local(t)
	first := m.initServer("s1")
	servers := map[string]*daemon{"s1": first, "s2": m.join(first, "server", "s2"), "s3": m.join(first, "server", "s3")}
	m.join(servers["s2"], "agent", "a")
	m.join(servers["s3"], "agent", "b")
	first.awaitHealthy(3, 2)
	user := m.with("HOLDCO_TOKEN=" + first.holdco("token", "create", "--role", "admin").ok())
	release := user.gatedFirm()

	leader := user.status().Leader
	servers[leader].signal(syscall.SIGKILL)
	eventually(t, "another server leads", func() bool { return user.status().Leader != leader })
	release(user)
	user.metGoal(user.firm("harbor-light"), "namespace")

	// It comes back on other ports, catches up, and serves the site that was released without it.
	back := m.node(servers[leader].dir, "server", "run")
	user.awaitHealthy(3, 2)
	eventually(t, "the returned server has the site", func() bool {
		_, page := m.visit("http://harbor-light." + back.fact("site") + "/")
		return strings.Contains(page, "The Lantern")
	})
}

func TestFirmOutlivesARestartOfEveryNode(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	agents := []*daemon{m.join(server, "agent", "a"), m.join(server, "agent", "b")}
	release := server.gatedFirm()
	before := server.sandboxes()

	agents[0].signal(syscall.SIGKILL)
	agents[1].stop()
	server.stop()
	server = m.node(server.dir, "server", "run", "--listen", server.fact("listen"))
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
	dev.gatedFirm()
	if f := decode[firm](t, dev.holdco("firm", "cancel", "harbor-light", "--json").ok()); f.Outcome != "cancelled" {
		t.Errorf("the firm is %+v", f)
	}
	contains(t, dev.holdco("firm", "mail", "harbor-light").ok(), "Budget request")
	dev.holdco("firm", "rm", "harbor-light").ok()
	if left, running := dev.sandboxes(), processesUnder(t, dev.dir); len(left)+len(running) > 0 {
		t.Errorf("left: %v %q", left, running)
	}
}
