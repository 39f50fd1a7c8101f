package drivertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"holdco/internal/channel"
)

var commandCases = []sandboxCase{
	{"Statuses", statuses},
	{"Streams", streams},
	{"Identity", identity},
	{"NormalUser", normalUser},
	{"NoRootUnlessPermitted", noRootUnlessPermitted},
	{"ManyCommands", manyCommands},
	{"BackgroundChild", backgroundChild},
	{"Cancellation", cancellation},
	{"LostChannel", lostChannel},
	{"InitOutlastsSignals", initOutlastsSignals},
	{"Git", git},
}

func statuses(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "echo text > plain")
	for _, c := range []struct {
		cmd    channel.Command
		status int
		says   string
	}{
		{shell("exit 42"), 42, ""},
		{shell("kill -TERM $$"), 143, ""},
		{channel.Command{Args: []string{"no-such-program"}}, 127, "no-such-program"},
		{channel.Command{Args: []string{"./no-such-file"}}, 127, "no-such-file"},
		{channel.Command{Args: []string{"./plain"}}, 126, "permission denied"},
		{channel.Command{Args: []string{"true"}, Env: []string{"PATH=/nowhere"}}, 127, "PATH"},
		{channel.Command{Args: []string{"true"}, Dir: "nowhere"}, 126, "/workspace/nowhere"},
		{channel.Command{Args: []string{"echo", "a\x00b"}}, 126, "invalid argument"},
		{channel.Command{Args: []string{"pwd"}, Dir: "/tmp"}, 0, "/tmp"},
		{channel.Command{Args: []string{"printf", "%s", "\xff $x"}}, 0, "\xff $x"},
	} {
		if status, out := sb.Exec(t, c.cmd); status != c.status || !strings.Contains(out, c.says) {
			t.Errorf("%q gave %d and %q, want %d and %q", c.cmd.Args, status, out, c.status, c.says)
		}
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data) // never fails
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
	if status, _ := sb.Exec(t, channel.Command{Args: []string{"true"}, Stdin: silent}); status != 0 {
		t.Errorf("a command that leaves its input unread gave status %d", status)
	}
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
	sb.Refuses(t, "cat "+sb.initsPrivate(), sb.initsPrivate()+": permission denied")
	sb.Expect(t, "command -v office", "/run/holdco/bin/office")
}

// initsPrivate returns a file of init's that commands must not read. gVisor lets anyone read a process's environ.
func (sb *Sandbox) initsPrivate() string {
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

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func cancellation(t *testing.T, sb *Sandbox) {
	ctx, cancel := context.WithCancel(sb.Context(t))
	defer cancel()
	var child string
	cmd := shell("trap '' TERM; sleep 9999 & echo $!; wait")
	cmd.Stdin, cmd.Stdout = zeros{}, firstLine(func(pid string) { child = pid; cancel() })
	if _, err := sb.Client.Run(ctx, cmd); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the context's error", err)
	}
	sb.awaitExit(t, child)
}

func lostChannel(t *testing.T, sb *Sandbox) {
	second := sb.connect(t)
	var child string
	cmd := shell("sleep 9999 & echo $!; wait")
	cmd.Stdout = firstLine(func(pid string) { child = pid; second.Close() })
	if _, err := second.Run(sb.Context(t), cmd); !errors.Is(err, channel.ErrLost) {
		t.Fatalf("got %v, want ErrLost", err)
	}
	sb.awaitExit(t, child)
}

func initOutlastsSignals(t *testing.T, sb *Sandbox) {
	sb.Sh(t, "for s in HUP INT QUIT ABRT SEGV PIPE TERM STOP KILL; do kill -$s 1; done; kill -KILL -1; true")
	if sb.subject.OwnKernel { // gVisor's /proc doesn't list signals.
		sb.Expect(t, "exec 2> /dev/null; sh -c 'kill -HUP $$'; echo $?", "129")
		return
	}
	// Signals 32 and 33 belong to the C library, and every process under `make` inherits them as ignored, so mask them out.
	sb.Expect(t, "for set in $(grep -E 'SigIgn|SigBlk' /proc/self/status | cut -f2); do echo $((0x$set & ~0x180000000)); done | sort -u", "0")
}

func git(t *testing.T, sb *Sandbox) {
	sb.Expect(t, `set -e; git init -q --bare origin; git clone -q origin work 2>/dev/null; cd work; echo hi > f; git add f
		git -c user.name=A -c user.email=a@example.com commit -qm first; git push -q origin HEAD:refs/heads/next
		git -C ../origin log --format=%s next`, "first")
}
