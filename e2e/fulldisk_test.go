//go:build full

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/node"
	"holdco/internal/testenv/need"
)

func TestWorkWaitsForAnAgentsFullDisk(t *testing.T) {
	t.Parallel()
	need.Root(t)
	m := local(t)
	disk, dir := newDisk(t)
	temporary, tmp := newDisk(t)
	check(t, os.Mkdir(tmp, 0o755))
	server := m.initServer("s1")
	token := server.holdco("token", "create", "--role", "agent").ok()
	m.with("TMPDIR="+tmp).node(dir, append([]string{"agent", "join", token, "--name", "a", "--driver", "namespace", "--min-free-disk", "1MiB"}, m.ports("agent")...)...)
	temporary.fill()
	box := server.createSandbox("box", "")
	// Each pass of the loop starts one program, and appends one line to the file "passes".
	box("(until [ -e stop ]; do sleep 0.0101; echo >> passes; done; : > stopped) >/dev/null 2>&1 &").ok()
	holding := func() string {
		return decode[[]struct{ Holding string }](t, server.holdco("host", "list", "--json").ok())[0].Holding
	}

	free := disk.fill()
	eventually(t, "the host holds its work back", func() bool { return holding() != "" })
	contains(t, holding(), "disk is nearly full", dir)
	free()
	eventually(t, "the work goes on", func() bool { return holding() == "" })

	box(": > stop; until [ -e stopped ]; do :; done").ok()
	starts := slices.DeleteFunc(server.events("--sandbox", "box", "--kind", "exec"), func(e event) bool { return !strings.HasSuffix(fmt.Sprint(e.Detail["program"]), "/sleep") })
	if want := box("wc -l < passes").ok(); len(starts) == 0 || strings.TrimSpace(want) != strconv.Itoa(len(starts)) {
		t.Errorf("%d starts are on record, of %s", len(starts), want)
	}
	if verdict := server.holdco("events", "verify").ok(); strings.Contains(verdict, "A gap") || len(server.events("--sandbox", "box", "--kind", "fenced")) == 0 {
		t.Errorf("the wait is not on record, or the record has a gap:\n%s", verdict)
	}

	// The agent's TMPDIR is still full, but a firm's pushes and saved files must get through.
	f, story := server.runFirm(firmFile(t), 0)
	if strings.Contains(story, "not saved") {
		t.Error(story)
	}
	for _, command := range [][]string{{"firm", "export", f.Name}, {"backup", "save"}} {
		server.holdco(append(command, filepath.Join(tmp, "out"))...).refused(1, "no space left")
	}
	if left, err := os.ReadDir(tmp); err != nil || len(left) > 0 {
		t.Errorf("the commands that failed left %v (%v)", left, err)
	}
}

// exhaust makes the disk full, by lowering its limit to what is in use right now. It limits inodes if inodes is set, and otherwise
// bytes. free lifts the limit.
func (d disk) exhaust(inodes bool) (free func()) {
	var stat syscall.Statfs_t
	check(d.t, syscall.Statfs(d.mount, &stat))
	limit := fmt.Sprint("size=", int64(stat.Blocks-stat.Bfree)*stat.Bsize)
	if inodes {
		limit = fmt.Sprint("nr_inodes=", stat.Files-stat.Ffree)
	}
	check(d.t, syscall.Mount("", d.mount, "", syscall.MS_REMOUNT, limit))
	return func() { check(d.t, syscall.Mount("", d.mount, "", syscall.MS_REMOUNT, diskSize+",nr_inodes=1m")) }
}

func TestAnAgentThatStartsOnAFullDiskKeepsItsSandboxes(t *testing.T) {
	t.Parallel()
	need.Root(t)
	m := local(t)
	disk, dir := newDisk(t)
	server := m.initServer("s1")
	token := server.holdco("token", "create", "--role", "agent").ok()
	agent := m.node(dir, append([]string{"agent", "join", token, "--name", "a", "--driver", "namespace", "--min-free-disk", "1MiB"}, m.ports("agent")...)...)
	box := server.createSandbox("box", "")
	box(": > mark").ok()

	for i, inodes := range []bool{false, true} {
		agent.signal(syscall.SIGKILL)
		free := disk.exhaust(inodes)
		label := fmt.Sprint("start=full", i)
		agent = m.node(dir, "agent", "run", "--label", label)
		server.awaitHost("a", "holding")
		contains(t, server.holdco("host", "list").ok(), "its disk is nearly full", dir)
		free()
		server.awaitHost("a", "ready")
		box("test -e mark").ok()
		server.createSandbox(fmt.Sprint("new", i), "")("true").ok()
		eventually(t, "the agent's flags are saved", func() bool {
			state, err := node.Read(dir)
			return err == nil && "start="+state.Settings.Labels["start"] == label
		})
	}
	if fenced := server.events("--sandbox", "box", "--kind", "fenced"); len(fenced) < 2 {
		t.Errorf("of two waits, the record has %v", fenced)
	}
}

func TestDevStartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	need.Root(t)
	m := local(t)
	disk, dir := newDisk(t)
	dev := m.devIn(dir, append(m.ports("server"), "--driver", "namespace", "--min-free-disk", "1MiB")...)
	dev.createSandbox("box", "")(": > mark").ok()
	for _, inodes := range []bool{false, true} {
		dev.stop()
		free := disk.exhaust(inodes)
		dev = m.devIn(dir)
		dev.await("work on this host waits")
		free()
		dev.holdco("sandbox", "exec", "box", "--", "test", "-e", "mark").ok()
	}
}

func TestAServerWithAFullDiskTakesACancel(t *testing.T) {
	t.Parallel()
	need.Root(t)
	m := local(t)
	disk, dir := newDisk(t)
	server := m.node(dir, append([]string{"server", "init", "--name", "s1"}, m.ports("server")...)...)
	m.join(server, "agent", "a", "--driver", "namespace")
	server.holdco("firm", "start", scriptedFirm(t, ceoScript("  - run: sleep 9871\n"))).ok()
	server.awaitProcess("ines", "sleep 9871")
	disk.fill()
	server.stop()
	server = m.node(dir, "server", "run", "--listen", server.loggedAddress("listen"))
	contains(t, server.holdco("status").ok(), "s1: its disk is nearly full")
	server.holdco("firm", "cancel", "harbor-light").ok()
	eventually(t, "the firm's sandboxes are gone", func() bool { return len(server.sandboxes()) == 0 })
	server.holdco("firm", "rm", "harbor-light").ok()
}
