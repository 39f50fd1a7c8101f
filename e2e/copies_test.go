package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// copyOf returns a copy of a node's data folder, without the sandboxes that another machine could not have taken along.
func (m *machine) copyOf(dir string) string {
	m.t.Helper()
	other := dataDir(m.t)
	m.run("", "sh", "-c", `tar -C "$0" --exclude=./sandboxes --exclude=./blobs/.* -cf - . | tar -C "$1" -xf -`, dir, other)
	_, err := os.Stat(filepath.Join(other, "node.json"))
	check(m.t, err)
	return other
}

func TestOnlyOneCopyOfAnAgentActs(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	original := m.join(server, "agent", "a")
	clone := m.with("HOLDCO_DATA_DIR="+m.copyOf(original.dir)).spawn("agent", "run")
	clone.await("held by another copy of this data folder, at " + original.fact("advertise"))

	contains(t, server.holdco("status").ok(), "a: another copy of its data folder runs at")
	release := server.gatedCEO()
	original.stop() // A restart is no chance for the copy.
	original = m.node(original.dir, "agent", "run")
	if strings.Contains(clone.log(), "msg=ready") {
		t.Fatal("the copy got a lease")
	}
	before := server.sandbox(ceoSandbox)
	original.powerOff()
	clone.await("msg=ready")
	server.awaitReplacement(before)

	// Now the original is the one too many.
	m.with("HOLDCO_DATA_DIR="+original.dir).spawn("agent", "run").await("held by another copy")
	release(server.machine)
	if f := server.firm("harbor-light"); f.Outcome != "goal_met" {
		t.Errorf("the firm is %+v", f)
	}
	if asked := strings.Count(server.holdco("firm", "steps", "harbor-light").ok(), "for write on git"); asked != 1 {
		t.Errorf("the CEO asked for its first grant %d times", asked)
	}
	contains(t, server.holdco("events", "verify").ok(), "A gap on a", "a copy of its data folder")
}

func TestAnAgentsFolderIsPutBack(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	agent := m.join(server, "agent", "a")
	profile := write(t, "shell.yaml", "isolation: namespace\npermit: [operator-shell]")
	run := func(name string, programs string) {
		server.holdco("sandbox", "create", name, "--profile", profile).ok()
		server.holdco("sandbox", "exec", name, "--", "sh", "-c", "for i in $(seq "+programs+"); do /bin/echo "+name+"; done").ok()
		server.holdco("sandbox", "rm", name).ok()
	}
	run("before", "3")
	agent.stop()
	older := m.copyOf(agent.dir)
	agent = m.node(agent.dir, "agent", "run")
	run("between", "50")
	agent.stop()
	m.node(older, "agent", "run")
	run("after", "2")

	for name, want := range map[string]int{"before": 3, "between": 50, "after": 2} {
		echoes := slices.DeleteFunc(server.events("--sandbox", name, "--kind", "exec"), func(e event) bool {
			program, _ := e.Detail["program"].(string)
			return !strings.HasSuffix(program, "/echo")
		})
		if len(echoes) != want {
			t.Errorf("the record has %d starts of echo in %s, want %d", len(echoes), name, want)
		}
	}
	if text := server.holdco("events", "verify").ok(); strings.Contains(text, "A gap") {
		t.Errorf("nothing was lost, and yet:\n%s", text)
	}
}

func TestOnlyOneCopyOfAServerActs(t *testing.T) {
	t.Parallel()
	m, servers := threeServers(t)
	servers[2].stop()
	copied := m.copyOf(servers[2].dir)
	original := m.node(servers[2].dir, "server", "run")
	// The copy has only an earlier address for itself, and learns of the present one from the others.
	m.holdco("server", "run", "--data-dir", copied).refused(1, "server s3 is running at "+original.fact("advertise"), "another copy")

	original.signal(syscall.SIGKILL)
	m.node(copied, "server", "run")
	servers[0].awaitHealthy(3, 0)
	m.holdco("server", "run", "--data-dir", original.dir).refused(1, "another copy")
}

func TestTheLaterOfTwoCopiesOfALoneServerStops(t *testing.T) {
	t.Parallel()
	m := local(t)
	original := m.initServer("s1")
	original.stop()
	moved := m.node(m.copyOf(original.dir), "server", "run")
	contains(t, m.holdco("server", "run", "--data-dir", original.dir, "--listen", original.fact("listen")).exits(1).stderr, "another copy of this data folder")
	moved.holdco("status").ok()
}

func TestCopiesOfALoneServerThatMeetLateBothSaySo(t *testing.T) {
	t.Parallel()
	m := local(t)
	original := m.initServer("s1")
	original.stop()
	moved := m.node(m.copyOf(original.dir), "server", "run")
	resume := moved.suspend()
	original = m.node(original.dir, "server", "run", "--listen", original.fact("listen"))
	time.Sleep(10 * time.Second) // Until then it would give way.
	resume()
	for server, other := range map[*daemon]string{moved: original.fact("advertise"), original: "127.0.0.1"} {
		problem := "another copy of its data folder runs at " + other
		eventually(t, "status names the copy", func() bool { return strings.Contains(server.holdco("status").ok(), problem) })
		_, found := server.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
		contains(t, found["server s1"].Detail, problem)
	}
}

func TestALoneServersFolderIsPutBack(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	m.join(server, "agent", "a")
	release, listen := server.gatedCEO(), server.fact("listen")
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
