package drivertest

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"holdco/agent/driver"
	"holdco/api"
)

// processes lists the command lines of the host's processes that contain text.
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

// nothingLeft checks that a sandbox's folder and mounts are gone, and that no process has dir or any of marks in its command line.
func nothingLeft(t *testing.T, dir string, marks ...string) {
	t.Helper()
	_, err := os.Lstat(dir)
	wantError(t, "looking for the sandbox's folder", err, fs.ErrNotExist)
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
		_, err := b.Driver.Adopt(b.Context(t), dir)
		wantError(t, "Adopt", err, driver.ErrGone)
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
	_, err := b.Driver.Start(ctx, b.spec(dir, &api.Profile{}))
	wantError(t, "Start", err, context.Canceled)
	nothingLeft(t, dir)
}

// pause pauses a sandbox through one handle and resumes it through another, as happens across an agent's restart.
func pause(t *testing.T, b *Bench) {
	const pausedFor = 2 * time.Second
	sb := b.Start(t, &api.Profile{})
	must(t, sb.Instance.Resume(b.Context(t)))
	sb.Sh(t, "(while :; do date +%s%3N; sleep 0.1; done > ticks) & while [ ! -s ticks ]; do sleep 0.1; done")
	for range 2 {
		must(t, sb.Instance.Pause(b.Context(t)))
	}
	ctx, cancel := context.WithTimeout(b.Context(t), pausedFor)
	defer cancel()
	_, err := sb.Client.Run(ctx, shell(":"))
	wantError(t, "a command in a paused sandbox", err, context.DeadlineExceeded)
	next, err := b.Driver.Adopt(b.Context(t), sb.Dir)
	must(t, err)
	defer next.Close()
	must(t, next.Resume(b.Context(t)))

	// The pause must show as a long gap between two of the loop's timestamps. A slow host only makes that gap longer.
	var last, longest int64
	for _, tick := range strings.Fields(sb.Sh(t, "n=$(wc -l < ticks); until [ $(wc -l < ticks) -gt $((n+1)) ]; do sleep 0.1; done; cat ticks")) {
		now, err := strconv.ParseInt(tick, 10, 64)
		must(t, err)
		if last != 0 {
			longest = max(longest, now-last)
		}
		last = now
	}
	if longest < pausedFor.Milliseconds()*9/10 {
		t.Errorf("a background loop stood still for %d ms at most, in a pause of %s", longest, pausedFor)
	}
	before := time.Now()
	must(t, sb.Client.Wake(b.Context(t)))
	if now, _ := strconv.ParseInt(sb.Sh(t, "date +%s"), 10, 64); now < before.Unix()-1 || now > time.Now().Unix()+1 {
		t.Errorf("the sandbox's clock says %s at %s", time.Unix(now, 0), time.Now())
	}

	must(t, next.Pause(b.Context(t)))
	b.destroyNow(t, sb.Dir)
	nothingLeft(t, sb.Dir)
}
