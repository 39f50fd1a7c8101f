package e2e

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
)

// machineForRuns returns a machine with no cluster, and its TMPDIR, in which `holdco run` keeps its files.
func machineForRuns(t *testing.T) (m *machine, scratch string) {
	need.Namespaces(t)
	testbin.Guest(t)
	scratch = t.TempDir()
	return local(t).with("TMPDIR=" + scratch), scratch
}

// throwaway runs a shell line with `holdco run` on the namespace driver, which every test machine has.
func (m *machine) throwaway(line string, flags ...string) result {
	m.t.Helper()
	return m.holdco(append(append([]string{"run", "--driver", "namespace"}, flags...), "--", "sh", "-c", line)...)
}

func nothingLeft(t *testing.T, scratch string) bool {
	entries, err := os.ReadDir(scratch)
	check(t, err)
	return len(entries) == 0 && len(processesUnder(t, scratch)) == 0
}

func TestRunPassesStreamsAndStatusOn(t *testing.T) {
	m, scratch := machineForRuns(t)
	r := m.with("HOST_ONLY=1").holdcoWithInput("in\x00put", "run", "--env", "GIVEN=a=b", "--", "sh", "-c", `cat; echo "$GIVEN.$HOST_ONLY.$(id -u)" >&2; : > kept; exit 7`).exits(7)
	if r.stdout != "in\x00put" {
		t.Errorf("the output is %q", r.stdout)
	}
	contains(t, r.stderr, "holdco: warning: the boundary is", "not vm", "a=b..1000")
	if left := m.throwaway("ls -A").ok(); left != "" || !nothingLeft(t, scratch) {
		t.Errorf("something was kept: %q", left)
	}
	m.holdco("run", "--driver", "namespace", "no-such-program").exits(127)
	if r := m.throwaway("true", "--profile", write(t, "p.yaml", "isolation: namespace")).exits(0); r.stderr != "" {
		t.Errorf("with all that the profile asks for, it says %q", r.stderr)
	}
	result := decode[map[string]any](t, m.throwaway("echo 0123456789; exit 3", "--json", "--max-output", "4B").exits(3).stdout)
	if result["status"] != 3.0 || result["stdout"] != "01\n[7 bytes omitted]\n9\n" {
		t.Errorf("the result is %v", result)
	}
}

func TestRunEndsTheWholeTree(t *testing.T) {
	m, scratch := machineForRuns(t)
	marker := filepath.Join(scratch, "marker") // Putting this path in a process's command line lets processesUnder find it.
	tree := "setsid sh -c 'trap \"\" TERM HUP; sleep 600; : " + marker + "' & echo begun; "
	r := m.throwaway(tree+"sleep 600", "--timeout", "1s").exits(124)
	contains(t, r.stderr, "timed out after 1s", "--timeout")
	if !nothingLeft(t, scratch) {
		t.Error("a timeout left something")
	}
	if m.throwaway(tree, "--timeout", "0").ok(); !nothingLeft(t, scratch) {
		t.Error("a command that ended left something")
	}
	unread, output, err := os.Pipe()
	check(t, err)
	defer unread.Close()
	defer output.Close()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	stuck := m.command(ctx, testbin.Holdco(t), "run", "--driver", "namespace", "--timeout", "1s", "--", "sh", "-c", tree+"yes")
	stuck.Stdout = output
	if err := stuck.Run(); stuck.ProcessState.ExitCode() != 124 || !nothingLeft(t, scratch) {
		t.Errorf("with output that nobody reads: %v", err)
	}
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		d := m.spawn("run", "--driver", "namespace", "--timeout", "0", "--", "sh", "-c", tree+"sleep 600")
		d.await("begun")
		d.signal(signal)
		eventually(t, "the sandbox goes with holdco", func() bool { return nothingLeft(t, scratch) })
	}
}

func TestRunMountsReadOnly(t *testing.T) {
	m, _ := machineForRuns(t)
	parent, err := os.MkdirTemp("", "") // t.TempDir would be too long for the path of a Unix socket.
	check(t, err)
	defer os.RemoveAll(parent)
	dir := filepath.Join(parent, "a:b,c")
	check(t, os.Mkdir(dir, 0o700))
	write(t, filepath.Join(dir, "note"), "shared\n")
	check(t, os.Symlink(write(t, filepath.Join(parent, "beside"), "private\n"), filepath.Join(dir, "link")))
	r := m.throwaway("cat note link; echo x >> note; touch new; ls -A ..", "--mount", dir, "--workdir", dir)
	if r.ok() != "shared\na:b,c" {
		t.Errorf("it saw %q", r.stdout)
	}
	contains(t, r.stderr, "link: No such file", "new", "Read-only")

	if _, err := os.Stat("/usr/bin/perl"); err != nil {
		return
	}
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	check(t, err)
	defer listener.Close()
	check(t, os.Chmod(filepath.Join(dir, "s"), 0o777))
	const dial = `perl -MSocket -e 'socket(S, AF_UNIX, SOCK_STREAM, 0); print connect(S, sockaddr_un("s")) ? "connected" : $!'`
	contains(t, m.throwaway(dial, "--mount", dir, "--workdir", dir).ok(), "refused")
}

func TestRunObeysExecAndFileRules(t *testing.T) {
	m, _ := machineForRuns(t)
	dir := t.TempDir()
	write(t, filepath.Join(dir, "open"), "open\n")
	write(t, filepath.Join(dir, "shut"), "shut\n")
	profile := write(t, "p.yaml", "isolation: namespace\nrules: [{action: deny, exec: uname, reason: not here}, {action: deny, fs: "+dir+"/shut}]")
	contains(t, m.holdco("run", "--profile", profile, "--", "uname").exits(126).stderr, "not here")
	if seen := m.throwaway("uname; cat open shut; true", "--profile", profile, "--mount", dir, "--workdir", dir).ok(); seen != "open" {
		t.Errorf("it saw %q", seen)
	}
}

func TestRunRefusesWrongCalls(t *testing.T) {
	m, scratch := machineForRuns(t)
	home := filepath.Join(t.TempDir(), "home")
	check(t, os.Mkdir(home, 0o700))
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(home, link))
	m = m.with("HOME=" + home)
	for folder, cause := range map[string]string{
		"/": "whole host", "/usr/..": "whole host", home: "home folder", link: "home folder", filepath.Dir(home): "home folder",
		"/proc": "its own", home + "/missing": "no such file", write(t, "file", ""): "not a folder", "": "empty",
	} {
		m.throwaway("true", "--mount", folder).refused(2, "--mount", cause)
	}
	m.holdco("run").refused(2, "give a command")
	m.throwaway("true", "--timeout", "-1s").refused(2, "--timeout")
	m.throwaway("true", "--env", "NAME").refused(2, "NAME=VALUE")
	m.throwaway("true", "--profile", write(t, "p.yaml", "memroy: 1GiB")).refused(2, "p.yaml:1", "memory")
	m.throwaway("true", "--profile", "absent").refused(2, "no file absent", "no cluster")
	m.holdco("run", "--driver", "firecracker", "true").refused(2, "needs an image", "--image")
	m.holdco("run", "--image", "debian", "true").refused(125, "no cluster", "--output")
	m.throwaway("true", "--profile", write(t, "p.yaml", "isolation: namespace\nmemory: 2MiB")).exits(125)
	if !nothingLeft(t, scratch) {
		t.Error("a failure left something")
	}
}

func TestRunUsesItsCluster(t *testing.T) {
	m, _ := machineForRuns(t)
	dev := m.dev()
	file := write(t, "Closed Box.yaml", "isolation: namespace\npermit: operator-shell\nrules: [{action: allow, net: a.invalid}]")
	contains(t, dev.holdco("profile", "apply", file).ok(), "closed-box")
	contains(t, dev.holdco("profile", "list").ok(), "closed-box", "namespace", "host", "operator-shell")
	contains(t, dev.holdco("sandbox", "create", "kept", "--profile", "closed-box").ok(), "running", "closed-box")
	dev.holdco("rule", "add", "--final", "deny", "--net", "a.invalid", "--reason", "not today").ok()

	dev.throwaway("getent hosts a.invalid; echo out; echo err >&2; exit 4", "--profile", "closed-box").exits(4)
	ends := dev.events("--kind", "run_output")
	if len(ends) != 1 || ends[0].Detail["stdout"] != "out\n" || ends[0].Detail["stderr"] != "err\n" || ends[0].number("status") != 4 || ends[0].Detail["reported_by"] != "client" {
		t.Fatalf("the record has %v", ends)
	}
	contains(t, dev.holdco("events", "--sandbox", ends[0].Sandbox).ok(), " run ", "getent", " dns ", "action=deny", "layer=final", " run_output ")
	dev.holdco("events", "verify").ok()
	if dev.throwaway("true", "--no-cluster").ok(); len(dev.events("--kind", "run")) != 1 {
		t.Error("--no-cluster wrote to the record")
	}
	viewer := m.with("HOLDCO_TOKEN=" + dev.holdco("token", "create", "--role", "viewer").ok())
	contains(t, viewer.throwaway("true", "--profile", "closed-box").exits(0).stderr, "not in the record")
	viewer.holdco("profile", "rm", "closed-box").exits(1)

	dev.holdco("profile", "rm", "closed-box").ok()
	dev.holdco("sandbox", "exec", "kept", "--", "true").ok()
	dev.holdco("sandbox", "create", "late", "--profile", "closed-box").refused(2, "no profile named", "holdco profile list")
	dev.stop()
	contains(t, dev.throwaway("true").exits(0).stderr, "going on without the cluster")
	contains(t, dev.throwaway("true", "--profile", file).exits(0).stderr, "the network stays closed")
}

func TestRunAsAnMCPTool(t *testing.T) {
	m, scratch := machineForRuns(t)
	cmd := m.command(context.Background(), testbin.Holdco(t), "mcp", "--driver", "namespace", "--max-output", "1KiB", "--timeout", "5m")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	check(t, err)
	defer session.Close()
	call := func(failed bool, arguments map[string]any) string {
		t.Helper()
		reply, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "run", Arguments: arguments})
		check(t, err)
		text := reply.Content[0].(*mcp.TextContent).Text
		if reply.IsError != failed {
			t.Errorf("%v: is_error is %t: %s", arguments, reply.IsError, text)
		}
		return text
	}
	contains(t, call(false, map[string]any{"command": "tr a-z A-Z | tee kept", "stdin": "hello"}), `"stdout":"HELLO"`)
	contains(t, call(true, map[string]any{"command": "cat kept"}), "No such file")
	if text := call(false, map[string]any{"command": "seq 100000"}); len(text) > 2000 || !strings.Contains(text, `bytes omitted`) || !strings.Contains(text, `100000\n`) {
		t.Errorf("long output came as %.3000s", text)
	}
	contains(t, call(true, map[string]any{"command": "sleep 600", "timeout_seconds": 0.2}), `"status":124`, `"timed_out":true`)
	contains(t, call(true, map[string]any{"command": " "}), "command is empty")

	check(t, os.Remove(scratch))
	if text := call(true, map[string]any{"command": "true"}); strings.Contains(text, "/") || !strings.Contains(text, "operator") {
		t.Errorf("a failure of the host came as %q", text)
	}
}
