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
func (sb *Sandbox) refusesRoot(t *testing.T, fix string) {
	t.Helper()
	cmd := shell("touch /workspace/ran")
	cmd.Root = true
	if _, err := sb.Client.Run(sb.Context(t), cmd); err == nil || !strings.Contains(err.Error(), fix) {
		t.Errorf("asking for root gave %v, want an error with %q", err, fix)
	}
	sb.Sh(t, "test ! -e ran")
}

func noRootUnlessPermitted(t *testing.T, sb *Sandbox) { sb.refusesRoot(t, "`permit`") }

func root(t *testing.T, b *Bench, declared bool) {
	sb := b.Start(t, &api.Profile{Permit: []string{"root"}})
	normalUser(t, sb)
	if !declared {
		sb.refusesRoot(t, "run the host's agent as root")
		return
	}
	su := sb.AsRoot()
	su.Expect(t, "echo $(id -u) $(id -G) $(id -un) $USER $HOME $(pwd) > /dev/stdout", "0 0 root root /root /workspace")

	console := script("echo $(id -un) $(find $(tty) -printf %u) > $(tty)")
	console.Root, console.Terminal = true, &channel.Size{Columns: 80, Rows: 24}
	sb.startJob(t, sb.Client, console).await("root root\r\n")

	pid := sb.Sh(t, "umask 077; echo mine > ~/private; sleep 9999 & echo $!")
	su.Expect(t, "cat "+channel.Home+"/private && kill "+pid, "mine")
	sb.awaitExit(t, pid)

	su.Sh(t, "echo secret > ~/private; echo given > gift; chmod 600 gift; chown worker gift")
	sb.Refuses(t, "cat "+channel.RootHome+"/private", "permission denied")
	sb.Expect(t, "cat gift", "given")

	ctx, cancel := context.WithCancel(b.Context(t))
	defer cancel()
	cmd := shell("sleep 9999 & echo $!; wait")
	cmd.Root, cmd.Stdout = true, firstLine(func(child string) {
		pid = child
		sb.Refuses(t, "kill "+pid, "not permitted")
		cancel()
	})
	if _, err := sb.Client.Run(ctx, cmd); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}
	sb.awaitExit(t, pid)
}
