package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/testbin"
)

// createScratch creates a sandbox named "scratch", in which an operator may run commands.
func (m *machine) createScratch() {
	m.t.Helper()
	m.holdco("sandbox", "create", "scratch", "--profile", write(m.t, "p.yaml", "isolation: namespace\npermit: operator-shell\n")).ok()
}

func (m *machine) inScratch(script string) result {
	m.t.Helper()
	return m.holdco("sandbox", "exec", "scratch", "--", "sh", "-c", script)
}

// awaitSleep waits until the command `sleep SECONDS` is running in the scratch sandbox or, if runs is false, until it is not.
func (m *machine) awaitSleep(seconds string, runs bool) {
	m.t.Helper()
	eventually(m.t, fmt.Sprint("sleep ", seconds, " runs: ", runs), func() bool {
		return strings.Contains(m.inScratch("cat /proc/[0-9]*/cmdline; true").ok(), "sleep\x00"+seconds+"\x00") == runs
	})
}

func TestExecOutlivesItsAgentAndItsServer(t *testing.T) {
	t.Parallel()
	m := local(t)
	first := m.initServer("s1")
	servers := map[string]*daemon{"s1": first, "s2": m.join(first, "server", "s2"), "s3": m.join(first, "server", "s3")}
	agent := m.join(first, "agent", "a")
	first.awaitHealthy(3, 1)
	user := m.with("HOLDCO_TOKEN=" + first.holdco("token", "create", "--role", "admin").ok())
	user.createScratch()

	// stage is how much output is read between faults. It exceeds all the buffers on the path, so input and output are both in
	// flight at each fault.
	const stage = 4 << 20
	var want []byte
	for i := 0; len(want) < 4*stage; i++ {
		want = fmt.Appendln(want, i)
	}
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	cmd := user.command(ctx, testbin.Holdco(t), "sandbox", "exec", "scratch", "--reconnect", "10m", "--", "sh", "-c", "echo once >> starts; cat; cat starts >&2; exit 7")
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(want), &stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	user.start(cmd)
	var got bytes.Buffer
	for _, fault := range []func(){
		func() { agent.signal(syscall.SIGKILL); agent = m.node(agent.dir, "agent", "run") },
		func() { servers[user.status().Leader].signal(syscall.SIGKILL) },
		func() { agent.stop(); m.node(agent.dir, "agent", "run") },
	} {
		if _, err := io.CopyN(&got, stdout, stage); err != nil {
			t.Fatalf("after %d bytes: %v, %v\n%s", got.Len(), err, cmd.Wait(), &stderr)
		}
		fault()
	}
	_, err = got.ReadFrom(stdout)
	check(t, err)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 || stderr.String() != "once\n" || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %s, %d of %d bytes, and the errors %q", cmd.ProcessState, got.Len(), len(want), &stderr)
	}
}

func TestExecEndsWithItsClient(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	agent := m.join(server, "agent", "a")
	server.createScratch()
	sleeper := func(seconds string, flags ...string) *daemon {
		d := server.spawn(slices.Concat([]string{"sandbox", "exec", "scratch"}, flags, []string{"--", "sh", "-c", "sleep " + seconds + " & wait"})...)
		server.awaitSleep(seconds, true)
		return d
	}
	if status := sleeper("4001", "--reconnect", "1h").signal(syscall.SIGINT); status != 125 {
		t.Errorf("Ctrl-C gave %d", status)
	}
	server.awaitSleep("4001", false)
	sleeper("4002", "--reconnect", "1s").signal(syscall.SIGKILL)
	server.awaitSleep("4002", false)
	server.holdco("sandbox", "exec", "scratch", "--reconnect", "1h", "--timeout", "1s", "--", "sleep", "4003").refused(124, "still running after 1s")
	server.awaitSleep("4003", false)
	if r := server.run("", "sh", "-c", `"$0" sandbox exec scratch --reconnect 1h -- sh -c 'sleep 4004 & yes' | head -1`, testbin.Holdco(t)); r.ok() != "y" || r.stderr != "" {
		t.Errorf("a closed pipe gave %q and %q", r.stdout, r.stderr)
	}
	server.awaitSleep("4004", false)
	server.holdco("sandbox", "exec", "scratch", "--reconnect", "2h", "--", "true").refused(2, "1h or less")

	impatient, ends := sleeper("4005", "--reconnect", "1s"), sleeper("4006", "--reconnect", "1h")
	agent.signal(syscall.SIGKILL)
	impatient.await("out of reach for 1s")
	server.inScratch("true").refused(125, "host a does not answer")
	contains(t, server.holdco("sandbox", "show", "scratch").ok(), "running", "Its usage is not known: host a does not answer")
	m.node(agent.dir, "agent", "run")
	eventually(t, "the agent is back", func() bool { return server.inScratch("true").status == 0 })
	server.awaitSleep("4005", false)
	server.awaitSleep("4006", true)
	server.holdco("sandbox", "rm", "scratch").ok()
	ends.await("is deleting|no sandbox named")
}

func TestCopy(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.createScratch()
	dir := t.TempDir()
	check(t, os.MkdirAll(dir+"/src/deep", 0o755))
	large := strings.Repeat("\x00\xff large ", 400_000)
	write(t, dir+"/src/deep/-a: file", large)
	check(t, os.Chmod(write(t, dir+"/src/tool", "#!/bin/sh\n"), 0o755))
	cp := func(args ...string) result { return dev.holdco(append([]string{"sandbox", "cp"}, args...)...) }

	cp(dir+"/src", "scratch:").ok()
	cp(dir+"/src/.", "scratch:/tmp").ok()
	cp(dir+"/src/tool", "scratch:src/renamed").ok()
	dev.inScratch(`cmp src/renamed /tmp/tool && [ $(stat -c %a%U src/tool) = 755worker ] &&
		ln -s /etc/hosts src/out && ln -s ../tool src/deep/in && mkfifo "src/$(printf '\033[2J')"`).ok()
	r := cp("scratch:src", dir+"/back").exits(0)
	contains(t, r.stderr, `"out" is left out`, `In scratch, "\x1b[2J" is left out`)
	dev.run("", "sh", "-ec", `cd "$0"; diff -r -x in -x renamed src back; [ $(readlink back/deep/in) = ../tool ]; [ -x back/tool ]`, dir).ok()

	contains(t, cp("scratch:src/tool", dir+"/back").exits(0).stderr, `back/tool" is replaced`)
	contains(t, cp(dir+"/src/tool", "scratch:src").exits(0).stderr, `In scratch,`, `tool" is replaced`)

	cp("scratch:src", dir+"/small", "--max-size", "1MiB").refused(1, "larger than its limit of 1.0 MiB", "--max-size")
	cp("scratch:src/out", dir).refused(1, "in scratch:", "links are not followed")
	cp("scratch:missing", dir).refused(1, "in scratch:", "no such file")
	cp(dir+"/missing", "scratch:").refused(1, dir+"/missing", "no such file")
	cp(dir+"/src", "scratch:/usr").refused(1, "in scratch:", "read-only file system")
	cp(dir+"/src", "scratch:", "--root").refused(1, "does not permit root")
	cp("a:b", "c:d").refused(2, "exactly one")
	if here, there := dev.run("", "ls", "-A", dir).ok(), dev.inScratch("ls -A").ok(); here != "back\nsrc" || there != "src" {
		t.Errorf("left are %q here, and %q there", here, there)
	}
	if copies := dev.events("--kind", "operator_copy"); len(copies) < 4 || copies[3].Detail["path"] != "src" || copies[3].Detail["inward"] != false {
		t.Errorf("the record has %v", copies)
	}
}

func TestUsage(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	dev.createScratch()
	// Make one connection for the host to count. It goes to the sandbox's own gateway, where netguard refuses it.
	dev.holdco("sandbox", "exec", "scratch", "--", "git", "ls-remote", "git://100.127.0.1/none").exits(128)
	dev.spawn("sandbox", "exec", "scratch", "--", "sh", "-c", "echo started; while :; do :; done", "\x1b[2J").await("started")
	type usage struct {
		Host  struct{ Connections int } `json:"seen_by_host"`
		Guest struct {
			Load                        float64
			Memory, Processes, Programs int
			Busiest                     []struct{ Command string }
		} `json:"reported_by_guest"`
	}
	var u usage
	eventually(t, "the load shows", func() bool {
		u = decode[struct{ Usage usage }](t, dev.holdco("sandbox", "show", "scratch", "--json").ok()).Usage
		return u.Guest.Load > 0
	})
	if g := u.Guest; u.Host.Connections != 1 || g.Programs != 2 || g.Processes != 1 || g.Memory == 0 || !strings.HasPrefix(g.Busiest[0].Command, "sh -c echo") {
		t.Errorf("the usage is %+v", u)
	}
	contains(t, dev.holdco("sandbox", "show", "scratch").ok(), "Seen by its host", "Connections started:  1", "Reported by the guest", "Load", "Memory", `done \x1b[2J`)
	viewer := "Bearer " + dev.holdco("token", "create", "--role", "viewer").ok()
	_, text := dev.fetch(http.MethodGet, dev.await(`API: +(\S+)/v1/`)+"/v1/sandboxes/scratch/usage", "", "Authorization", viewer)
	if u := decode[usage](t, text); u.Host.Connections != 1 || u.Guest.Processes != 1 {
		t.Errorf("the API gives %s", text)
	}
}
