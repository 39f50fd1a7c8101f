package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/need"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	r := local(t).holdco("demo", "--exit", "--json", "--firms", "2", "--site", "127.0.0.1:0").exits(0)
	contains(t, r.stderr, "scripted", "namespace (shares the host's kernel", "Ines → The Board: Budget request", "pushes main",
		"Outcome goal_met", `answers 200 OK with "The Lantern`, "The board pack is on the drive")
	if strings.Contains(r.stderr, "level=") {
		t.Errorf("a good run logged a warning:\n%s", r.stderr)
	}
	firms := decode[struct{ Firms []firm }](t, r.stdout).Firms
	if len(firms) != 2 {
		t.Fatalf("%d firms", len(firms))
	}
	for _, f := range firms {
		if f.Outcome != "goal_met" || !f.Scripted || len(f.hosts()) != 2 || f.BoardPack != "board/pack.md" {
			t.Errorf("a firm is %+v", f)
		}
	}
}

func TestDemoStaysUpUntilCtrlC(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	m, tmp := local(t), t.TempDir()
	demo := m.with("TMPDIR="+tmp).spawn("demo", "--site", "127.0.0.1:0")
	admin := m.with("HOLDCO_DATA_DIR=" + demo.await(`--data-dir (\S+)\n`))
	admin.metGoal(admin.firm("harbor-light"), "namespace")
	if status := demo.signal(syscall.SIGINT); status != 0 {
		t.Errorf("status %d", status)
	}
	leftNothing(t, tmp)
}

func TestCtrlCInTheMiddleLeavesNothing(t *testing.T) {
	t.Parallel()
	need.Namespaces(t)
	tmp := t.TempDir()
	demo := local(t).with("TMPDIR="+tmp).spawn("demo", "--firms", "2", "--site", "127.0.0.1:0")
	demo.await("hires Tomas Lind")
	if len(processesUnder(t, tmp)) == 0 {
		t.Fatal("the sandboxes can't be seen, so neither could one that is left")
	}
	demo.signal(syscall.SIGINT)
	leftNothing(t, tmp)
}

func leftNothing(t *testing.T, tmp string) {
	t.Helper()
	files, err := os.ReadDir(tmp)
	check(t, err)
	if processes := processesUnder(t, tmp); len(files)+len(processes) > 0 {
		t.Errorf("left behind: the files %v, and the processes or mounts of %q", files, processes)
	}
}
