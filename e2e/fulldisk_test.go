//go:build full

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"holdco/internal/need"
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
	box := server.ruledBox("box", "")
	// Each pass starts one program, and leaves one line.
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

	// Its TMPDIR is still full, and a firm's pushes and checkpoints get through.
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
	server = m.node(dir, "server", "run", "--listen", server.fact("listen"))
	contains(t, server.holdco("status").ok(), "s1: its disk is nearly full")
	server.holdco("firm", "cancel", "harbor-light").ok()
	eventually(t, "the firm's sandboxes are gone", func() bool { return len(server.sandboxes()) == 0 })
	server.holdco("firm", "rm", "harbor-light").ok()
}
