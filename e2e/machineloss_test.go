//go:build full

package e2e

import (
	"syscall"
	"testing"
)

// These tests take machines away from a running firm, by address, by data folder and by power.

func TestHostThatCannotBeReached(t *testing.T) {
	t.Parallel()
	server, a, _ := twoHosts(t)
	release := server.gatedCEO()
	a.stop()
	// Restart the agent so that it advertises an address at which nothing listens.
	closed := local(t).initServer("gone")
	closed.stop()
	a = a.node(a.dir, "agent", "run", "--advertise", closed.loggedAddress("listen"))
	server.awaitHost("a", "unreachable")
	contains(t, server.holdco("status").ok(), "a takes no sandboxes", "can't reach host a at "+closed.loggedAddress("listen"), "--advertise")
	server.holdco("doctor", "--fleet", "--quick").exits(1)
	eventually(t, "git has moved", func() bool { return server.sandbox("harbor-light.git").Host == "b" })
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v", f)
	}
	a.stop()
	a.node(a.dir, "agent", "run", "--listen", closed.loggedAddress("listen"))
	server.awaitHost("a", "ready")
}

func TestALoneServersFolderIsPutBack(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	m.join(server, "agent", "a")
	release, listen := server.gatedCEO(), server.loggedAddress("listen")
	before := server.sandbox(ceoSandbox)
	server.stop()
	older := m.copyOf(server.dir)
	server = m.node(server.dir, "server", "run", "--listen", listen)
	m.holdco("server", "run", "--data-dir", m.copyOf(older), "--listen", "127.0.0.1:0").refused(1, "another copy")
	ahead := func() bool { return server.holdco("sandbox", "exec", ceoSandbox, "--", "true").status == 0 }
	eventually(t, "the sandbox is ahead of the copy", ahead)
	server.events()
	server.stop()

	server = m.node(older, "server", "run", "--listen", listen)
	server.awaitReplacement(before)
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v", f)
	}
	contains(t, server.holdco("events", "verify").ok(), "A gap on a", "the servers lost them")
}

func TestFirmResumesAfterEveryMachineWasOff(t *testing.T) {
	t.Parallel()
	server, a, b := twoHosts(t)
	release := server.gatedCEO()
	before := server.sandbox(ceoSandbox)
	server.signal(syscall.SIGKILL)
	a.powerOff()
	b.powerOff()

	m := local(t)
	server = m.node(server.dir, "server", "run", "--listen", server.loggedAddress("listen"))
	m.node(a.dir, "agent", "run")
	m.node(b.dir, "agent", "run")
	server.awaitReplacement(before)
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v", f)
	}
}
