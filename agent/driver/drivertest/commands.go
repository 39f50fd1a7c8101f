package drivertest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"holdco/api"
	"holdco/internal/channel"
)

func statuses(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "echo text > plain")
	sb.exits(t, shell("exit 42"), 42, "")
	sb.exits(t, shell("kill -TERM $$"), 143, "")
	sb.exits(t, channel.Command{Args: []string{"no-such-program"}}, 127, "no-such-program")
	sb.exits(t, channel.Command{Args: []string{"./no-such-file"}}, 127, "no-such-file")
	sb.exits(t, channel.Command{Args: []string{"./plain"}}, 126, "permission denied")
	sb.exits(t, channel.Command{Args: []string{"true"}, Env: []string{"PATH=/nowhere"}}, 127, "PATH")
	sb.exits(t, channel.Command{Args: []string{"true"}, Dir: "nowhere"}, 126, "/workspace/nowhere")
	sb.exits(t, channel.Command{Args: []string{"echo", "a\x00b"}}, 126, "invalid argument")
	sb.exits(t, channel.Command{Args: []string{"pwd"}, Dir: "/tmp"}, 0, "/tmp")
	sb.exits(t, channel.Command{Args: []string{"printf", "%s", "\xff $x"}}, 0, "\xff $x")
}

func endlessInput() io.Reader { return rand.NewChaCha8([32]byte{1}) }

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = endlessInput().Read(data) // never fails
	return data
}

func streams(t *testing.T, sb *Sandbox) {
	in := randomBytes(3 << 20)
	var out, errs bytes.Buffer
	cmd := shell("cat /dev/stdin; echo aside > /dev/stderr")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(in), &out, &errs
	status, err := sb.Client.Run(sb.Context(t), cmd)
	if status != 0 || err != nil || !bytes.Equal(out.Bytes(), in) || errs.String() != "aside\n" {
		t.Errorf("got status %d, %v, %d of %d bytes, and errors %q", status, err, out.Len(), len(in), &errs)
	}
	silent, _ := io.Pipe()
	defer silent.Close()
	sb.exits(t, channel.Command{Args: []string{"true"}, Stdin: silent}, 0, "") // The run must end although its input stays open.
}

func identity(t *testing.T, sb *Sandbox) {
	must(t, sb.Client.Setup(sb.Context(t), channel.Setup{Hostname: "first", Env: []string{"A=setup", "B=setup"}, CA: []byte("FIRST-CA\n")}))
	cmd := shell("echo $(uname -n) $A $B $HOME $(pwd) $(cat $NODE_EXTRA_CA_CERTS)")
	cmd.Env = []string{"B=own"}
	if _, got := sb.Exec(t, cmd); got != "first setup own /home/worker /workspace FIRST-CA" {
		t.Errorf("the command saw %q", got)
	}
	must(t, sb.Client.Setup(sb.Context(t), channel.Setup{Hostname: "second", CA: []byte("SECOND-CA\n")}))
	sb.Expect(t, "echo $(uname -n) ${A-unset} $(grep -e -CA$ $SSL_CERT_FILE)", "second unset SECOND-CA")
	for _, bad := range []channel.Setup{{Hostname: "two\nlines"}, {Env: []string{"no-value"}}} {
		if err := sb.Client.Setup(sb.Context(t), bad); err == nil {
			t.Errorf("Setup took %q", bad)
		}
	}
	sb.Expect(t, "uname -n", "second")
}

func normalUser(t *testing.T, sb *Sandbox) {
	sb.Expect(t, "echo $(id -u) $(id -un) $(grep CapEff /proc/self/status)", "1000 worker CapEff: 0000000000000000")
	sb.Expect(t, "find /proc/$$/fd/ -mindepth 1 -printf '%f\\n'; true", "0\n1\n2")
	sb.Sh(t, "touch ~/a /workspace/a /tmp/a")
	for _, path := range []string{"/a", "/usr/a", "/etc/hosts", channel.GuestBinary, "/run/holdco/bin/a"} {
		sb.Refuses(t, "touch "+path, path)
	}
	sb.Refuses(t, "cat "+sb.privateFileOfInit(), sb.privateFileOfInit()+": permission denied")
	sb.Expect(t, "command -v office", "/run/holdco/bin/office")
}

// privateFileOfInit returns a /proc file of init that commands must not be able to read. gVisor lets anyone read environ.
func (sb *Sandbox) privateFileOfInit() string {
	if sb.subject.OwnKernel {
		return "/proc/1/mem"
	}
	return "/proc/1/environ"
}

func manyCommands(t *testing.T, sb *Sandbox) {
	ctx := sb.Context(t)
	var all sync.WaitGroup
	for i := range 32 {
		all.Go(func() {
			var out strings.Builder
			cmd := shell(fmt.Sprintf("echo %d; exit %[1]d", i))
			cmd.Stdout = &out
			if status, err := sb.Client.Run(ctx, cmd); err != nil || status != i || out.String() != fmt.Sprintln(i) {
				t.Errorf("command %d gave %d, %q and %v", i, status, &out, err)
			}
		})
	}
	all.Wait()
}

// awaitExit returns once a process has ended and has been reaped.
func (sb *Sandbox) awaitExit(t *testing.T, pid string) {
	t.Helper()
	sb.Sh(t, "while [ -e /proc/"+pid+" ]; do sleep 0.05; done")
}

func backgroundChild(t *testing.T, sb *Sandbox) {
	pid := sb.Sh(t, "mkfifo go done; (cat go; echo to no one && echo alive > done) & echo $!")
	sb.Expect(t, "echo > go; cat done", "alive")
	sb.awaitExit(t, pid)
}

// firstLine is a writer that calls a function with each write, for commands that print one line.
type firstLine func(string)

func (f firstLine) Write(p []byte) (int, error) {
	f(strings.TrimSpace(string(p)))
	return len(p), nil
}

func cancellation(t *testing.T, sb *Sandbox) {
	ctx, cancel := context.WithCancel(sb.Context(t))
	defer cancel()
	var child string
	cmd := shell("trap '' TERM; sleep 9999 & echo $!; wait")
	cmd.Stdin, cmd.Stdout = endlessInput(), firstLine(func(pid string) { child = pid; cancel() })
	_, err := sb.Client.Run(ctx, cmd)
	wantError(t, "a cancelled command", err, context.Canceled)
	sb.awaitExit(t, child)
}

func lostChannel(t *testing.T, sb *Sandbox) {
	second := sb.connect(t)
	var child string
	cmd := shell("sleep 9999 & echo $!; wait")
	cmd.Stdout = firstLine(func(pid string) { child = pid; second.Close() })
	_, err := second.Run(sb.Context(t), cmd)
	wantError(t, "a command on a closed channel", err, channel.ErrLost)
	sb.awaitExit(t, child)
}

func initOutlastsSignals(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "for s in HUP INT QUIT ABRT SEGV PIPE TERM STOP KILL; do kill -$s 1; done; kill -KILL -1; true")
	if sb.subject.OwnKernel { // gVisor's /proc doesn't list signal masks.
		sb.Expect(t, "exec 2> /dev/null; sh -c 'kill -HUP $$'; echo $?", "129")
		return
	}
	// A command must start with no signal ignored or blocked. Leave out libc's signals 32 and 33, which `make` passes on as ignored.
	sb.Expect(t, "for set in $(grep -E 'SigIgn|SigBlk' /proc/self/status | cut -f2); do echo $((0x$set & ~0x180000000)); done | sort -u", "0")
}

func git(t *testing.T, sb *Sandbox) {
	sb.Expect(t, `set -e; git init -q --bare origin; git clone -q origin work 2>/dev/null; cd work; echo hi > f; git add f
		git -c user.name=A -c user.email=a@example.com commit -qm first; git push -q origin HEAD:refs/heads/next
		git -C ../origin log --format=%s next`, "first")
}

// refusesRoot checks that a command which asks for root does not run at all, and that the error contains the advice in fix.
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
	_, err := sb.Client.Run(ctx, cmd)
	wantError(t, "a cancelled command", err, context.Canceled)
	sb.awaitExit(t, pid)
}
