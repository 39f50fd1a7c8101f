//go:build full

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/internal/node"
)

// These tests kill real processes, and then wait for a whole lease or certificate to run out.

func TestWorkerOutlivesItsHost(t *testing.T) {
	t.Parallel()
	server, _, b := twoHosts(t)
	release := server.gatedCEO()
	before := server.sandbox(ceoSandbox)
	b.powerOff()
	check(t, os.RemoveAll(b.dir))

	server.awaitReplacement(before)
	// The CEO's conversation keeps its finished turns. Of the interrupted turn, it has only the steps that were repeated.
	talk := server.holdco("sandbox", "exec", ceoSandbox, "--", "cat", "/home/worker/.holdco/conversation.json").ok()
	contains(t, talk, "request_access", "Your last attempt at this mail was cut short")
	release(server.machine)
	story := server.holdco("firm", "steps", "harbor-light").ok()
	contains(t, story, "Ines's sandbox is no longer on host b", "Ines's sandbox is up on host a", "Outcome goal_met")
	if strings.Count(story, "for write on git") != 1 {
		t.Errorf("something was done twice:\n%s", story)
	}
	down := server.holdco("events", "--kind", "host_down")
	contains(t, down.ok()+down.stderr, "host=b", "latest events may be missing", "b")
	contains(t, server.holdco("events", "verify").ok(), "A gap on b", "the host is gone")

	// The firm's export must still report the gap in the record after the host has been removed.
	server.holdco("host", "remove", "b").ok()
	export := filepath.Join(t.TempDir(), "export")
	server.holdco("firm", "export", "harbor-light", export).ok()
	index, err := os.ReadFile(filepath.Join(export, "export.json"))
	check(t, err)
	contains(t, string(index), "Some events from the host b may be lost")
}

func TestRemovedHostIsLockedOut(t *testing.T) {
	t.Parallel()
	server, _, b := twoHosts(t)
	release := server.gatedCEO()
	before := server.sandbox(ceoSandbox)
	for _, name := range []string{"on-a", "pinned"} { // Sandboxes are spread over the hosts, so the second goes to b.
		server.holdco("sandbox", "create", name, "--profile", write(t, "p.yaml", "isolation: namespace")).ok()
	}
	server.holdco("host", "remove", "b").refused(1, "pinned", "--force")
	removal := server.spawn("host", "remove", "b", "--force")
	b.await("the servers refuse this host")
	if now := server.sandbox(ceoSandbox); now.Epoch != before.Epoch {
		t.Errorf("the CEO was replaced while the host might still have had a lease: %+v", now)
	}
	removal.await("Removed host b")
	server.awaitReplacement(before)
	release(server.machine)
	if f, pinned := server.firm("harbor-light"), server.sandbox("pinned"); f.Outcome != "goal_met" || pinned.State != "failed" {
		t.Errorf("the firm is %+v, and the other sandbox %+v", f, pinned)
	}

	eventually(t, "the removed host has cleared its disk", func() bool { return len(sandboxDirs(t, b.dir, "namespace")) == 0 })

	// The removed host can't rejoin with its old key, even with a new token. A new host may take its name, and continues its chain.
	b.stop()
	m := local(t)
	m.spawn("agent", "join", server.holdco("token", "create", "--role", "agent").ok(), "--data-dir", b.dir).await("agent b was removed from the cluster")
	m.join(server, "agent", "b")
	contains(t, server.holdco("events", "verify").ok(), "A gap on b", "the agent or its host died")
}

func TestCertificatesRenewThemselves(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.node(dataDir(t), append([]string{"server", "init", "--name", "s1", "--certificate-ttl", "15s"}, m.ports("server")...)...)
	a, away := m.join(server, "agent", "a"), m.join(server, "agent", "away")
	away.stop()
	lapsed := func(d *daemon) bool {
		state, err := node.Read(d.dir)
		check(t, err)
		return state.CertificateExpired()
	}
	for !lapsed(away) {
		time.Sleep(time.Second)
	}
	// Every certificate that was issued at the start has expired, so a restarted agent can connect only with a renewed certificate.
	a.signal(syscall.SIGKILL)
	m.node(a.dir, "agent", "run")
	m.holdco("agent", "run", "--data-dir", away.dir).refused(1, "expired", "holdco agent join TOKEN")
	m.node(away.dir, "agent", "join", server.holdco("token", "create", "--role", "agent").ok())
	server.runFirm(scriptedFirm(t, loneCEO("")), 0)
}

func TestOnlyOneCopyOfAnAgentActs(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	original := m.join(server, "agent", "a")
	clone := m.with("HOLDCO_DATA_DIR="+m.copyOf(original.dir)).spawn("agent", "run")
	clone.await("held by another copy of this data folder, at " + original.loggedAddress("advertise"))

	contains(t, server.holdco("status").ok(), "a: another copy of its data folder runs at")
	release := server.gatedCEO()
	original.stop() // The copy must not take over while the original restarts.
	original = m.node(original.dir, "agent", "run")
	if strings.Contains(clone.log(), "msg=ready") {
		t.Fatal("the copy got a lease")
	}
	before := server.sandbox(ceoSandbox)
	original.powerOff()
	clone.await("msg=ready")
	server.awaitReplacement(before)

	// Now the copy holds the lease, so the original is refused.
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
