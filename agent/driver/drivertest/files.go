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
	sb.Sh(t, "mkfifo fifo; echo 0123456789 > eleven; touch closed; chmod 0 closed; ln -s "+sb.privateFileOfInit()+" link")
	for path, want := range map[string]error{
		"missing": fs.ErrNotExist, "eleven/below": fs.ErrNotExist, "closed": fs.ErrPermission, "link": fs.ErrPermission,
		"/tmp": channel.ErrNotRegular, "fifo": channel.ErrNotRegular, "/dev/zero": channel.ErrNotRegular, "eleven": channel.ErrTooLarge,
	} {
		wantError(t, "reading "+path, sb.Client.ReadFile(sb.Context(t), path, 10, io.Discard), want)
	}
	for path, want := range map[string]error{
		"/etc/hosts": fs.ErrPermission, "/usr/new/file": fs.ErrPermission, "/tmp": channel.ErrNotRegular, "fifo": channel.ErrNotRegular,
	} {
		wantError(t, "writing "+path, sb.Client.WriteFile(sb.Context(t), path, 0o644, strings.NewReader("x")), want)
	}
}

func brokenWrite(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "mkdir kept; echo old > kept/file")
	broke := errors.New("the source broke")
	source := io.MultiReader(bytes.NewReader(randomBytes(1<<20)), iotest.ErrReader(broke))
	wantError(t, "writing", sb.Client.WriteFile(sb.Context(t), "kept/file", 0o644, source), broke)
	sb.Expect(t, "while grep -qs 'write-fil[e]' /proc/[0-9]*/cmdline; do sleep 0.05; done; cat kept/file", "old")
}
