package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"holdco/agent/driver"
	"holdco/agent/driver/firecracker"
	"holdco/agent/driver/gvisor"
	"holdco/agent/driver/namespace"
	"holdco/agent/driver/qemu"
	"holdco/internal/testenv/need"
	"holdco/internal/testenv/testbin"
	"holdco/office/testenv/simhost"
)

// daemon is a program, usually holdco, that runs in the background until it is stopped. Its output is collected.
type daemon struct {
	*machine
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output strings.Builder
}

func (d *daemon) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.output.Write(p)
}

func (d *daemon) log() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.output.String()
}

// spawn starts holdco in the background, and kills it at the end of the test.
func (m *machine) spawn(args ...string) *daemon {
	m.t.Helper()
	return m.spawnProgram(m.holdcoPath(), args...)
}

func (m *machine) spawnProgram(program string, args ...string) *daemon {
	m.t.Helper()
	d := &daemon{machine: m, cmd: m.command(context.Background(), program, args...), exited: make(chan struct{})}
	d.cmd.Stdout, d.cmd.Stderr = d, d
	m.start(d.cmd)
	go func() {
		_ = d.cmd.Wait() // daemon.signal reports the exit status.
		close(d.exited)
	}()
	m.t.Cleanup(func() {
		if d.signal(syscall.SIGKILL); m.t.Failed() {
			m.t.Logf("the output of %s %s:\n%s", filepath.Base(program), args[0], d.log())
		}
	})
	return d
}

// await waits until the daemon's output matches a regular expression, and returns the text of the last capture group.
func (d *daemon) await(pattern string) string {
	d.t.Helper()
	var match []string
	eventually(d.t, "output that matches "+pattern, func() bool {
		select {
		case <-d.exited:
			if match = regexp.MustCompile(pattern).FindStringSubmatch(d.log()); match == nil {
				d.t.Fatalf("it ended without printing %s", pattern)
			}
		default:
			match = regexp.MustCompile(pattern).FindStringSubmatch(d.log())
		}
		return match != nil
	})
	return match[len(match)-1]
}

// signal sends a signal, waits for the process to exit, and returns its exit status.
func (d *daemon) signal(s syscall.Signal) int {
	_ = d.cmd.Process.Signal(s) // The process may have ended already.
	<-d.exited
	return d.cmd.ProcessState.ExitCode()
}

// suspend stops the process until resume is called.
func (d *daemon) suspend() (resume func()) {
	check(d.t, d.cmd.Process.Signal(syscall.SIGSTOP))
	return func() { _ = d.cmd.Process.Signal(syscall.SIGCONT) } // A failed test may have killed the process.
}

func (d *daemon) stop() {
	d.t.Helper()
	if status := d.signal(syscall.SIGTERM); status != 0 {
		d.t.Fatalf("it stopped with status %d", status)
	}
}

// dataDir returns a new data folder for a node. Sandboxes outlive their agent, so any left in it are destroyed when the test ends.
func dataDir(t *testing.T) string {
	dir := t.TempDir()
	t.Cleanup(func() { destroySandboxes(t, dir) })
	return dir
}

func destroySandboxes(t *testing.T, dir string) {
	config := driver.Config{Guest: testbin.Guest(t)}
	for _, d := range []driver.Driver{namespace.New(config), firecracker.New(config), qemu.New(config), gvisor.New(config)} {
		for _, sandbox := range sandboxDirs(t, dir, d.Name()) {
			check(t, d.Destroy(context.Background(), sandbox))
		}
	}
}

// sandboxDirs lists the folders of a driver's sandboxes in the data folder of an agent or of `holdco dev`.
func sandboxDirs(t *testing.T, dir, driver string) (found []string) {
	for _, parent := range []string{".", "agent"} {
		dirs, err := filepath.Glob(filepath.Join(dir, parent, "sandboxes", driver, "*"))
		check(t, err)
		found = append(found, dirs...)
	}
	return found
}

// ports returns the flags that put a node on free ports.
func (m *machine) ports(role string) []string {
	flags := []string{"--listen", m.address + ":0", "--http", "127.0.0.1:0"}
	if role == "agent" {
		return flags
	}
	return append(flags, "--site", "127.0.0.1:0")
}

// node starts a server or an agent in dir, and waits until it is ready.
func (m *machine) node(dir string, args ...string) *daemon {
	m.t.Helper()
	d := m.with("HOLDCO_DATA_DIR=" + dir).spawn(args...)
	d.dir = dir
	d.await(`msg=ready`)
	return d
}

// loggedAddress returns an address from the node's "ready" log line, by its key, such as "listen" or "http".
func (d *daemon) loggedAddress(name string) string { return d.await(`msg=ready.* ` + name + `=(\S+)`) }

// initServer starts a new cluster of one server. Commands that are run through the returned daemon act as the cluster's admin.
func (m *machine) initServer(name string) *daemon {
	m.t.Helper()
	return m.node(dataDir(m.t), slices.Concat([]string{"server", "init", "--name", name}, m.ports("server"))...)
}

// oneDriver adds `--driver namespace` to flags that name no driver. That saves each agent a third of a second of probing the
// others.
func oneDriver(flags []string) []string {
	if slices.Contains(flags, "--driver") {
		return flags
	}
	return append([]string{"--driver", "namespace"}, flags...)
}

// join starts a server or an agent, and joins it to the cluster with a token that is created through admin.
func (m *machine) join(admin *daemon, role, name string, flags ...string) *daemon {
	m.t.Helper()
	if role == "agent" {
		need.Namespaces(m.t)
		flags = oneDriver(flags)
	}
	token := admin.holdco("token", "create", "--role", role, "--uses", "1").ok()
	return m.node(dataDir(m.t), slices.Concat([]string{role, "join", token, "--name", name}, m.ports(role), flags)...)
}

// simulated starts a server with one simulated host, on which any firm meets its goal at once. Use it to test the servers and the
// commands when no real sandbox is needed.
func (m *machine) simulated() (*daemon, *simhost.Fleet) {
	server, fleet := m.initServer("s1"), simhost.New(m.t)
	fleet.Join(server.holdco("token", "create", "--role", "agent").ok(), "simulated")
	return server, fleet
}

// dev starts `holdco dev`. Commands that are run through the returned daemon act as the cluster's admin.
func (m *machine) dev(flags ...string) *daemon {
	m.t.Helper()
	return m.devIn(dataDir(m.t), slices.Concat(m.ports("server"), oneDriver(flags))...)
}

func (m *machine) devIn(dir string, flags ...string) *daemon {
	m.t.Helper()
	need.Namespaces(m.t)
	d := m.with("HOLDCO_DATA_DIR=" + dir).spawn(append([]string{"dev"}, flags...)...)
	d.dir = dir
	d.await("Holdco is ready")
	return d
}

// processesUnder returns the command lines of the processes that have dir in their arguments, mounts or working folder.
func processesUnder(t *testing.T, dir string) (found []string) {
	processes, err := filepath.Glob("/proc/[0-9]*")
	check(t, err)
	for _, process := range processes {
		line, _ := os.ReadFile(process + "/cmdline") // The process may have ended, or be another user's.
		mounts, _ := os.ReadFile(process + "/mountinfo")
		folder, _ := os.Readlink(process + "/cwd")
		if strings.Contains(string(line)+string(mounts)+folder, dir) {
			found = append(found, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}
