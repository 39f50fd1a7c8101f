package drivertest

import (
	"context"
	"errors"
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/channel"
)

// refusesRoot checks that a command which asks for root does not run at all, and that the error has the fix.
func (b *Box) refusesRoot(t *testing.T, fix string) {
	t.Helper()
	cmd := shell("touch /workspace/ran")
	cmd.Root = true
	if _, err := b.Client.Run(b.Context(t), cmd); err == nil || !strings.Contains(err.Error(), fix) {
		t.Errorf("asking for root gave %v, want an error with %q", err, fix)
	}
	b.Sh(t, "test ! -e ran")
}

func noRootUnlessPermitted(t *testing.T, b *Box) { b.refusesRoot(t, "`permit`") }

func root(t *testing.T, b *Bench, declared bool) {
	box := b.Start(t, &api.Profile{Permit: []string{"root"}})
	normalUser(t, box)
	if !declared {
		box.refusesRoot(t, "run the host's agent as root")
		return
	}
	su := box.AsRoot()
	su.Expect(t, "echo $(id -u) $(id -G) $(id -un) $USER $HOME $(pwd) > /dev/stdout", "0 0 root root /root /workspace")

	console := script("echo $(id -un) $(find $(tty) -printf %u) > $(tty)")
	console.Root, console.Terminal = true, &channel.Size{Columns: 80, Rows: 24}
	box.startJob(t, box.Client, console).await("root root\r\n")

	pid := box.Sh(t, "umask 077; echo mine > ~/private; sleep 9999 & echo $!")
	su.Expect(t, "cat "+channel.Home+"/private && kill "+pid, "mine")
	box.awaitExit(t, pid)

	su.Sh(t, "echo secret > ~/private; echo given > gift; chmod 600 gift; chown worker gift")
	box.Refuses(t, "cat "+channel.RootHome+"/private", "permission denied")
	box.Expect(t, "cat gift", "given")

	ctx, cancel := context.WithCancel(b.Context(t))
	defer cancel()
	cmd := shell("sleep 9999 & echo $!; wait")
	cmd.Root, cmd.Stdout = true, firstLine(func(child string) {
		pid = child
		box.Refuses(t, "kill "+pid, "not permitted")
		cancel()
	})
	if _, err := box.Client.Run(ctx, cmd); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}
	box.awaitExit(t, pid)
}
