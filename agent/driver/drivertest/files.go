package drivertest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/iotest"

	"holdco/internal/channel"
)

var fileCases = []sandboxCase{
	{"Files", files},
	{"FileErrors", fileErrors},
	{"BrokenWrite", brokenWrite},
}

func files(t *testing.T, sb *Sandbox) {
	for _, want := range [][]byte{randomBytes(1<<20 + 1), {}} {
		must(t, sb.Client.WriteFile(sb.Context(t), "-deep/in side/file", 0o640, bytes.NewReader(want)))
		var got bytes.Buffer
		err := sb.Client.ReadFile(sb.Context(t), "/workspace/-deep/in side/file", int64(len(want)), &got)
		if err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("read back %d of %d bytes, and %v", got.Len(), len(want), err)
		}
		sb.Expect(t, "find './-deep/in side/file' -printf '%m %u'", "640 worker")
	}
}

func fileErrors(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "mkfifo fifo; echo 0123456789 > eleven; touch closed; chmod 0 closed; ln -s "+sb.initsPrivate()+" link")
	for path, want := range map[string]error{
		"missing": fs.ErrNotExist, "eleven/below": fs.ErrNotExist, "closed": fs.ErrPermission, "link": fs.ErrPermission,
		"/tmp": channel.ErrNotRegular, "fifo": channel.ErrNotRegular, "/dev/zero": channel.ErrNotRegular, "eleven": channel.ErrTooLarge,
	} {
		if err := sb.Client.ReadFile(sb.Context(t), path, 10, io.Discard); !errors.Is(err, want) {
			t.Errorf("reading %s gave %v, want %v", path, err, want)
		}
	}
	for path, want := range map[string]error{
		"/etc/hosts": fs.ErrPermission, "/usr/new/file": fs.ErrPermission, "/tmp": channel.ErrNotRegular, "fifo": channel.ErrNotRegular,
	} {
		if err := sb.Client.WriteFile(sb.Context(t), path, 0o644, strings.NewReader("x")); !errors.Is(err, want) {
			t.Errorf("writing %s gave %v, want %v", path, err, want)
		}
	}
}

func brokenWrite(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "mkdir kept; echo old > kept/file")
	broke := errors.New("the source broke")
	source := io.MultiReader(bytes.NewReader(randomBytes(1<<20)), iotest.ErrReader(broke))
	if err := sb.Client.WriteFile(sb.Context(t), "kept/file", 0o644, source); !errors.Is(err, broke) {
		t.Fatalf("got %v, want the source's error", err)
	}
	sb.Expect(t, "while grep -qs 'write-fil[e]' /proc/[0-9]*/cmdline; do sleep 0.05; done; cat kept/file", "old")
}
