package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/testenv/testbin"
)

// withOwnPrograms returns a copy of the machine that has its own installation of Holdco. spoil breaks that installation as a bad
// upgrade would, until mend is called.
func (m *machine) withOwnPrograms() (other *machine, spoil func() (mend func())) {
	dir := m.t.TempDir()
	for _, source := range []string{testbin.Holdco(m.t), testbin.Guest(m.t), testbin.Builtin(m.t)} {
		if target := filepath.Join(dir, filepath.Base(source)); os.Link(source, target) != nil {
			program, err := os.ReadFile(source)
			check(m.t, err)
			check(m.t, os.WriteFile(target, program, 0o755))
		}
	}
	other = m.with()
	other.program = filepath.Join(dir, "holdco")
	guest := filepath.Join(dir, "holdco-guest")
	return other, func() func() {
		check(m.t, os.Rename(guest, guest+".gone"))
		return func() { check(m.t, os.Rename(guest+".gone", guest)) }
	}
}

func (m *machine) awaitHost(name, state string) {
	m.t.Helper()
	eventually(m.t, "host "+name+" is "+state, func() bool {
		for _, host := range m.status().Hosts {
			if host.Name == name {
				return host.State == state
			}
		}
		return false
	})
}

// wholeFirm is like machine.firm, but returns all of the firm's fields.
func (m *machine) wholeFirm(name string) *api.Firm {
	m.t.Helper()
	return decodeAll[api.Firm](m.t, "["+m.holdco("firm", "show", name, "--json").ok()+"]")[0]
}

func TestAnAgentThatRestartsWithABrokenDriverKeepsItsSandboxes(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	m, _ := local(t).withOwnPrograms()
	agent := m.join(server, "agent", "a", "--driver", "namespace")
	box := server.createSandbox("box", "")
	box(": > mark").ok()
	agent.stop()

	guest := filepath.Join(filepath.Dir(m.program), "holdco-guest")
	check(t, os.Rename(guest, guest+".sound"))
	check(t, os.WriteFile(guest, []byte("damaged"), 0o755))
	m.node(agent.dir, "agent", "run")
	box("test -e mark").ok()
	contains(t, server.holdco("host", "list").ok(), "a has no namespace driver", "holdco-guest")

	check(t, os.Rename(guest+".sound", guest))
	eventually(t, "the host offers its driver again", func() bool {
		return !strings.Contains(server.holdco("host", "list").ok(), "has no namespace driver")
	})
	server.createSandbox("new", "")("true").ok()
}

func TestHostThatCannotStartSandboxes(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	m, spoil := local(t).withOwnPrograms()
	m.join(server, "agent", "bad")
	// A sandbox that fails to start because of its own profile must not get the host marked as broken.
	tiny := write(t, "p.yaml", "isolation: namespace\nmemory: 1MiB")
	server.holdco("sandbox", "create", "tiny", "--profile", tiny).exits(1)
	if state := server.status().Hosts[0].State; state != "ready" {
		t.Fatalf("after a bad profile the host is %s", state)
	}
	mend := spoil()

	// With no other host the firm waits, and the failed starts don't count toward its sandboxes' limit on restarts.
	server.holdco("firm", "start", scriptedFirm(t, loneCEO(""))).ok()
	server.awaitHost("bad", "broken")
	eventually(t, "the firm says why it waits", func() bool {
		return strings.Contains(server.firm("harbor-light").Reason, "host bad could take it, but can't start sandboxes")
	})
	contains(t, server.holdco("host", "list").ok(), "bad can't start sandboxes with its namespace driver", "holdco-guest")
	_, found := server.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
	contains(t, found["host bad namespace"].Detail, "holdco-guest")

	local(t).join(server, "agent", "good")
	story := server.holdco("firm", "steps", "harbor-light", "--follow").ok()
	if contains(t, story, "Outcome goal_met"); strings.Contains(story, "up on host bad") {
		t.Errorf("the broken host was used:\n%s", story)
	}
	mend()
	server.awaitHost("bad", "ready")
}

func TestAWorkerWhoseTurnFailsOnABrokenHostWaits(t *testing.T) {
	t.Parallel()
	server := local(t).initServer("s1")
	m, _ := local(t).withOwnPrograms()
	// The test changes the mode of holdco-guest under running sandboxes, so it needs a copy, not a hard link that other tests share.
	guest := filepath.Join(filepath.Dir(m.program), "holdco-guest")
	m.run("", "cp", "--remove-destination", testbin.Guest(t), guest).ok()
	m.join(server, "agent", "a", "--driver", "namespace")
	server.holdco("firm", "start", firmFile(t, "mode: auto", "mode: human")).ok()
	server.awaitInbox("harbor-light", "B1")

	check(t, os.Chmod(guest, 0o644))
	server.holdco("firm", "approve", "harbor-light", "B1").ok()
	eventually(t, "the CEO waits for a host", func() bool {
		return strings.Contains(server.holdco("firm", "steps", "harbor-light").ok(), "Ines's sandbox waits: host a could take it, but can't start sandboxes")
	})
	check(t, os.Chmod(guest, 0o755))
	server.awaitInbox("harbor-light", "C1")
	if story := server.holdco("firm", "steps", "harbor-light").ok(); strings.Contains(story, "is stopped") {
		t.Errorf("the worker was blamed:\n%s", story)
	}
}

func TestDrainSaysThatSandboxesHaveNowhereToGo(t *testing.T) {
	t.Parallel()
	server, fleet := local(t).simulated()
	fleet.SetGated(true)
	server.holdco("firm", "start", firmFile(t)).ok()
	fleet.AwaitGate(ceoSandbox)
	contains(t, server.holdco("host", "drain", "simulated").exits(0).stderr, "nowhere to go", "being drained")
	contains(t, server.holdco("status").ok(), "nowhere to go")
}

func TestOutagesAreNotOnAFirmsClock(t *testing.T) {
	t.Parallel()
	const outage = 5 * time.Second
	for name, suffer := range map[string]func(server, agent *daemon) *daemon{
		"the server is off": func(server, _ *daemon) *daemon {
			server.signal(syscall.SIGKILL)
			time.Sleep(outage)
			return server.node(server.dir, "server", "run", "--listen", server.loggedAddress("listen"))
		},
		"the server is stopped": func(server, _ *daemon) *daemon {
			resume := server.suspend()
			time.Sleep(outage)
			resume()
			return server
		},
		"the agent is off": func(server, agent *daemon) *daemon {
			agent.signal(syscall.SIGKILL)
			over := time.After(outage)
			eventually(server.t, "the firm says what it waits for", func() bool {
				return strings.Contains(server.firm("harbor-light").Reason, "host a has stopped renewing its lease")
			})
			<-over
			agent.node(agent.dir, "agent", "run")
			return server
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := local(t)
			server := m.initServer("s1")
			agent := m.join(server, "agent", "a")
			server.holdco("firm", "start", scriptedFirm(t, ceoScript("  - run: sleep 500\n"))).ok()
			eventually(t, "the CEO works", func() bool { return len(server.events("--kind", "turn")) > 0 })
			server = suffer(server, agent)
			server.holdco("firm", "cancel", "harbor-light").ok()
			f := server.wholeFirm("harbor-light")
			lived := f.GetEndedAt().AsTime().Sub(f.GetStartedAt().AsTime())
			if most := (lived - outage + time.Second).Seconds(); f.GetSeconds() > most {
				t.Errorf("after %s with an outage of %s, the firm's clock shows %.1f s", lived, outage, f.GetSeconds())
			}
		})
	}
}
