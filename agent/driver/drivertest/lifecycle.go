package drivertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/agent/driver"
	"holdco/api"
)

var lifecycleCases = []benchCase{
	{"Destroy", destroy},
	{"Pause", pause},
	{"Apart", isolated},
	{"CancelledStart", cancelledStart},
	{"AdoptAfterKill", adoptAfterKill},
	{"Tied", tied},
}

// processes lists the command lines on the host that hold text.
func processes(text string) []string {
	var found []string
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(text)) {
			found = append(found, fmt.Sprintf("%s: %q", path, line))
		}
	}
	return found
}

// nothingLeft checks that a sandbox's folder and mounts are gone, and that no command line holds its folder or any of marks.
func nothingLeft(t *testing.T, dir string, marks ...string) {
	t.Helper()
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
	for _, mark := range append(marks, dir) {
		if found := processes(mark); len(found) > 0 {
			t.Errorf("processes are left: %v", found)
		}
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); bytes.Contains(mounts, []byte(strings.ReplaceAll(dir, " ", `\040`))) {
		t.Errorf("mounts are left:\n%s", mounts)
	}
}

func (b *Bench) destroyNow(t *testing.T, dir string) {
	t.Helper()
	must(t, b.Driver.Destroy(b.Context(t), dir))
}

func destroy(t *testing.T, b *Bench) {
	sb := b.Start(t, &api.Profile{})
	mark := fmt.Sprintf("9999.%d", rand.Uint32())
	sb.Sh(t, "mkdir closed; touch closed/file; chmod 0 closed; trap '' TERM HUP; sleep "+mark+" &")
	if _, err := b.Driver.Start(b.Context(t), b.spec(sb.Dir, &api.Profile{})); err == nil {
		t.Error("a second sandbox started in the same folder")
	}
	sb.Sh(t, "test -d closed")
	if err := sb.Instance.Err(); err != nil {
		t.Error("a running sandbox has the error", err)
	}
	b.destroyNow(t, sb.Dir)
	nothingLeft(t, sb.Dir, mark)
	for _, done := range []<-chan struct{}{sb.Instance.Done(), sb.Client.Done()} {
		select {
		case <-done:
		case <-b.Context(t).Done():
			t.Fatal("the end of the sandbox went unnoticed")
		}
	}
	if sb.Instance.Err() == nil {
		t.Error("a destroyed sandbox has no error")
	}
	if _, err := sb.Instance.Channel(b.Context(t)); err == nil {
		t.Error("a destroyed sandbox gave a channel")
	}
	b.destroyNow(t, sb.Dir)
	for _, dir := range []string{sb.Dir, t.TempDir()} {
		if _, err := b.Driver.Adopt(b.Context(t), dir); !errors.Is(err, driver.ErrGone) {
			t.Errorf("Adopt gave %v, want ErrGone", err)
		}
	}
}

func isolated(t *testing.T, b *Bench) {
	t.Setenv("HOLDCO_TEST_PRIVATE", "of the host")
	private := filepath.Join(t.TempDir(), "private")
	must(t, os.WriteFile(private, nil, 0o644))
	one, other := b.Start(t, &api.Profile{}), b.Start(t, &api.Profile{})
	one.Sh(t, "touch mine ~/mine /tmp/mine; sleep 98765 &")
	other.Expect(t, "find /workspace ~ /tmp -name mine; grep -ls '9876[5]' /proc/[0-9]*/cmdline; echo ${HOLDCO_TEST_PRIVATE-unset}", "unset")
	other.Refuses(t, "cat '"+private+"'", "no such file")
	b.destroyNow(t, one.Dir)
	other.Expect(t, "echo still here", "still here")
}

func cancelledStart(t *testing.T, b *Bench) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	dir := b.NewDir(t)
	if _, err := b.Driver.Start(ctx, b.spec(dir, &api.Profile{})); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	nothingLeft(t, dir)
}
