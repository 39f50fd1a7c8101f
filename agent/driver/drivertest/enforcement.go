package drivertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"holdco/agent/gate"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/policy"
	"holdco/record"
)

func diskLimit(t *testing.T, b *Bench) {
	sb := b.Start(t, &api.Profile{Disk: 32 << 20})
	sb.Sh(t, "head -c 12M /dev/zero > ~/part")
	sb.Refuses(t, "head -c 24M /dev/zero > rest", "no space left")
	sb.Expect(t, "rm rest ~/part; echo room > again; cat again", "room")
}

func memoryLimit(t *testing.T, b *Bench) {
	sb := b.Start(t, &api.Profile{Memory: 192 << 20})
	const hog = "dd if=/dev/zero of=/dev/null count=1 iflag=fullblock bs="
	sb.Sh(t, hog+"16M")
	if b.subject.OwnKernel {
		if status, err := sb.Client.Run(b.Context(t), shell(hog+"400M")); status == 0 && err == nil {
			t.Error("a command took twice the sandbox's memory")
		}
		return
	}
	sb.Refuses(t, hog+"400M", "")
	sb.Expect(t, "echo alive", "alive")
}

func pidsLimit(t *testing.T, b *Bench) {
	const limit = 24
	sb := b.Start(t, &api.Profile{Pids: limit})
	// The shell gives up at the first process that it can't start.
	out := sb.Sh(t, `(i=0; while [ $i -lt 100 ]; do sleep 9999 & i=$((i+1)); echo $i > count; done) 2>/dev/null
		read started < count; echo $started`)
	if started, err := strconv.Atoi(out); err != nil || started < limit-4 || started > limit+16 {
		t.Errorf("%q processes started under a limit of %d", out, limit)
	}
	sb.Sh(t, "kill -KILL -1")
	sb.Expect(t, "echo alive", "alive")
}

// cpuLimit checks that a busy loop gets at most twice its limit of CPU. It sets no lower bound, so a busy host can't fail it. In a VM it
// checks only the number of CPUs, since a VM counts the time in which the host throttled it as time used.
func cpuLimit(t *testing.T, b *Bench) {
	if b.subject.OwnKernel {
		t.Skip("only the host can show this, so the driver tests it")
	}
	if b.subject.Image != nil {
		b.Start(t, &api.Profile{Cpus: 1}).Expect(t, "nproc", "1")
		return
	}
	sb := b.Start(t, &api.Profile{Cpus: 0.1})
	out := sb.Sh(t, `read from _ < /proc/uptime; (while :; do :; done) & sleep 1
		ticks=$(cut -d' ' -f14 /proc/$!/stat); read to _ < /proc/uptime; kill $!; echo $ticks $from $to`)
	var ticks, from, to float64
	if _, err := fmt.Sscan(out, &ticks, &from, &to); err != nil || ticks/100 > 0.2*(to-from) {
		t.Errorf("a loop used %v s in %.2f s under a limit of 0.1 CPUs (%q)", ticks/100, to-from, out)
	}
}

// ruledSandbox is a sandbox with a gate that enforces its profile's rules.
type ruledSandbox struct {
	*Sandbox
	gate    *gate.Gate
	profile *api.Profile

	mu     sync.Mutex
	events []record.Exec
}

func (b *Bench) startRuled(t *testing.T, p *api.Profile) *ruledSandbox {
	t.Helper()
	r := &ruledSandbox{Sandbox: b.Start(t, p), profile: p}
	r.gate = gate.New(time.Now, func(detail record.Detail) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.events = append(r.events, detail.(record.Exec))
	})
	r.setRules(t, p.GetRules()...)
	r.attach(t)
	return r
}

func (r *ruledSandbox) setRules(t *testing.T, rules ...*api.Rule) {
	t.Helper()
	p, err := policy.Compile([]policy.Layer{{Name: "profile", Rules: rules}}, policy.Options{})
	must(t, err)
	r.gate.Update(p)
}

func (r *ruledSandbox) attach(t *testing.T) {
	t.Helper()
	must(t, r.Client.Setup(r.Context(t), channel.Setup{}))
	must(t, r.gate.Attach(r.Context(t), r.Client, &api.Sandbox{Profile: r.profile}))
}

func (r *ruledSandbox) last() record.Exec {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events[len(r.events)-1]
}

func execRules(t *testing.T, b *Bench) {
	rules := []*api.Rule{
		{Action: "deny", Exec: "touch", Args: `\bforbidden\b`, Reason: "it needs a person", Id: "no-touch"},
		{Action: "deny", Exec: "deploy"},
		{Action: "deny", Exec: HelperPath, Args: "^say"},
	}
	sb := b.withBuiltin(t).startRuled(t, &api.Profile{Permit: []string{"workspace-exec"}, Rules: rules})
	sb.InstallHelper(t)
	sb.Sh(t, `t=$(command -v touch); ln -s $t link; ln -s link second; ln -s ${t%/*} folder
		printf '#!/bin/sh\n: > forbidden\n' > deploy; printf '#!/bin/sh\ntouch forbidden\n' > inner
		printf "#!$t forbidden\n" > interpreted; cp interpreted unreadable; chmod +x deploy inner interpreted; chmod 111 unreadable`)

	t.Run("Denied", func(t *testing.T) {
		for _, line := range []string{
			"touch forbidden", "env touch forbidden", "./link forbidden", "./second forbidden", "folder/touch forbidden",
			"cd folder; ./touch /workspace/forbidden", "cd /tmp; ../usr/./bin//touch /workspace/forbidden",
			"exec 7< link; /dev/fd/7 forbidden", "/proc/self/cwd/link forbidden", "$(ls /lib*/ld-linux*) ./link forbidden",
			"./deploy", "./inner", "./interpreted", sayCommand + "unix /nowhere x",
			"touch -c $(seq 1 20000) forbidden",
		} {
			sb.exits(t, shell(line), 126, "denied by policy")
		}
		sb.Refuses(t, "./unreadable", "")
		for _, args := range [][]string{{"touch", "forbidden"}, {"./second", "forbidden"}, {"./deploy"}, {"./interpreted"}, {HelperPath, "say"}} {
			sb.exits(t, channel.Command{Args: args, Helper: true}, 126, "denied by policy")
		}
		sb.Expect(t, "test ! -e forbidden && touch allowed && ./link too && ls allowed too", "allowed\ntoo")
	})

	t.Run("Recorded", func(t *testing.T) {
		sb.Refuses(t, "./link -c forbidden", "it needs a person (rule: no-touch)")
		got := sb.last()
		want := "deny no-touch /workspace/link [-c forbidden] worker guest"
		if fmt.Sprint(got.Action, " ", got.Rule, " ", got.Program, " ", got.Args, " ", got.User, " ", got.ReportedBy) != want {
			t.Errorf("the record is %v, want %s", got, want)
		}
	})

	t.Run("OrdinaryFailures", func(t *testing.T) {
		for line, want := range map[string]int{"./missing": 127, "no-such-program": 127, "./allowed": 126, "/tmp": 126, "/proc/self/exe -c 'exit 9'": 9} {
			sb.exits(t, shell(line), want, "")
		}
		sb.Expect(t, "for i in $(seq 10); do (true & exec env echo $i) & done | wc -l", "10")
	})

	t.Run("HelpersOfTheHostAlone", func(t *testing.T) {
		sb.setRules(t, &api.Rule{Action: "deny", Exec: "*"})
		defer sb.setRules(t, rules...)
		var got bytes.Buffer
		ctx := sb.Context(t)
		if err := errors.Join(sb.Client.WriteFile(ctx, "note", 0o644, strings.NewReader("kept")), sb.Client.ReadFile(ctx, "note", 9, &got)); err != nil || got.String() != "kept" {
			t.Errorf("moving a file gave %q and %v", &got, err)
		}
		sb.exits(t, channel.Command{Args: []string{channel.GuestBinary, channel.ReadCommand, "note"}}, 126, "") // The file helper is denied when it is run as an ordinary command.
	})

	t.Run("Builtin", func(t *testing.T) {
		defer sb.setRules(t, rules...)
		builtinUnderExecRules(t, sb)
	})

	t.Run("WaitsForTheHost", func(t *testing.T) {
		sb.Sh(t, "mkfifo ask done; (read _ < ask; : > asked; touch forbidden; touch waited; echo $? > done) > /dev/null 2>&1 &")
		// Close the channel that serves the exec gate, and then wake the background shell, so that it tries an exec with no host to ask.
		// The waking command uses only shell builtins, since an exec of its own would block too.
		gated, other := sb.Client, sb.connect(t)
		ctx, cancel := context.WithCancel(sb.Context(t))
		defer cancel()
		waker := shell("echo ready; read _; echo > ask")
		stdin, feed := io.Pipe()
		waker.Stdin, waker.Stdout = stdin, firstLine(func(string) { gated.Close(); feed.Close() })
		must(t, other.RunChecked(ctx, waker))
		exists := func(name string) bool {
			return !errors.Is(other.ReadFile(ctx, name, 1, &bytes.Buffer{}), fs.ErrNotExist)
		}
		sb.Eventually(t, "the job is at the gate", func() bool { return exists("asked") })
		for range 5 {
			if exists("waited") {
				t.Fatal("a program started with no host to allow it")
			}
		}
		sb.Client = other
		sb.attach(t)
		sb.Expect(t, "cat done; test -e waited -a ! -e forbidden", "0")
	})
}

func fileRules(t *testing.T, b *Bench) {
	sb := b.startRuled(t, &api.Profile{Rules: []*api.Rule{
		{Action: "allow", Fs: "/workspace/reference/out"}, {Action: "deny", Fs: "/workspace/reference", Access: "write"},
		{Action: "allow", Fs: "/usr/share/git-core"}, {Action: "deny", Fs: "/usr/share"},
		{Action: "deny", Fs: "/etc/passwd"}, {Action: "deny", Fs: "/bin/tac"}, {Action: "deny", Fs: "/etc/ssh"},
		{Action: "deny", Fs: channel.Home + "/.aws/keys"}, {Action: "deny", Fs: "/run"},
	}})
	check := func() {
		sb.Expect(t, "ls /usr/share; test -d /usr/share/git-core/templates; ls /etc/ssh 2> /dev/null; ls -A ~/.aws/keys", "git-core")
		for _, line := range []string{"cat /etc/passwd", "ln -sf /etc/passwd link; cat link", "cat /proc/self/root/etc/passwd", "cat /proc/1/root/etc/passwd", "/usr/bin/tac"} {
			sb.Refuses(t, line, "permission denied")
		}
		for _, line := range []string{"touch reference/a", "ln -sf reference door; mkdir door/a", "touch ~/.aws/keys/a"} {
			sb.Refuses(t, line, "read-only")
		}
		sb.Refuses(t, "mv reference moved", "busy")
		sb.Expect(t, "echo a > reference/out/a; echo b > ~/.aws/b; cat reference/out/a ~/.aws/b", "a\nb")
		ctx := sb.Context(t)
		wantError(t, "reading a hidden file", sb.Client.ReadFile(ctx, "/etc/passwd", 1<<20, io.Discard), fs.ErrPermission)
		wantError(t, "writing in a read-only folder", sb.Client.WriteFile(ctx, "reference/a", 0o644, strings.NewReader("a")), fs.ErrPermission)
	}
	check()
	// File rules are fixed at the first channel, so a later channel with other rules changes nothing.
	sb.setRules(t, &api.Rule{Action: "deny", Fs: channel.Workspace})
	sb.Client.Close()
	sb.Client = sb.connect(t)
	sb.attach(t)
	check()

	sealed := b.startRuled(t, &api.Profile{Rules: []*api.Rule{{Action: "allow", Fs: "/tmp"}, {Action: "deny", Fs: "/", Access: "write"}}})
	sealed.Refuses(t, "touch a", "read-only")
	sealed.Expect(t, "echo a > /tmp/a; cat /tmp/a 2> /dev/null", "a")
}

func capabilities(t *testing.T, b *Bench) {
	const held = "grep -E '^Cap(Prm|Eff)' /proc/self/status | cut -f2 | sort -u"
	for want, names := range map[string][]string{"0000000000000000": nil, "0000000000000402": {"DAC_OVERRIDE", "NET_BIND_SERVICE"}} {
		sb := b.startRuled(t, &api.Profile{Capabilities: names})
		sb.Expect(t, held, want)
		status, _ := sb.Try(t, "echo a > shut; chmod 0 shut; cat shut")
		if (status == 0) != slices.Contains(names, "DAC_OVERRIDE") {
			t.Errorf("with %v, reading a file of mode 0 gave %d", names, status)
		}
		sb.Refuses(t, "cat /proc/1/environ", "permission denied")
	}
}
