package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// These tests start a server from a copy of its data folder, as happens when a machine is cloned or restored from a disk image.

// copyOf copies a node's data folder, and returns the copy's path. It leaves out the sandboxes, which can't move to another machine.
func (m *machine) copyOf(dir string) string {
	m.t.Helper()
	other := dataDir(m.t)
	m.run("", "sh", "-c", `tar -C "$0" --exclude=./sandboxes --exclude=./blobs/.* -cf - . | tar -C "$1" -xf -`, dir, other)
	_, err := os.Stat(filepath.Join(other, "node.json"))
	check(m.t, err)
	return other
}

func TestOnlyOneCopyOfAServerActs(t *testing.T) {
	t.Parallel()
	m, servers := threeServers(t)
	servers[2].stop()
	copied := m.copyOf(servers[2].dir)
	original := m.node(servers[2].dir, "server", "run")
	// The copy was made before the original restarted on a new port, so it must learn that address from the other servers.
	m.holdco("server", "run", "--data-dir", copied).refused(1, "server s3 is running at "+original.loggedAddress("advertise"), "another copy")

	original.signal(syscall.SIGKILL)
	m.node(copied, "server", "run")
	servers[0].awaitHealthy(3, 0)
	m.holdco("server", "run", "--data-dir", original.dir).refused(1, "another copy")
}

func TestTheLaterOfTwoCopiesOfALoneServerStops(t *testing.T) {
	t.Parallel()
	m := local(t)
	original := m.initServer("s1")
	original.stop()
	moved := m.node(m.copyOf(original.dir), "server", "run")
	contains(t, m.holdco("server", "run", "--data-dir", original.dir, "--listen", original.loggedAddress("listen")).exits(1).stderr, "another copy of this data folder")
	moved.holdco("status").ok()
}

func TestCopiesOfALoneServerThatMeetLateBothSaySo(t *testing.T) {
	t.Parallel()
	m := local(t)
	original := m.initServer("s1")
	original.stop()
	moved := m.node(m.copyOf(original.dir), "server", "run")
	resume := moved.suspend()
	original = m.node(original.dir, "server", "run", "--listen", original.loggedAddress("listen"))
	time.Sleep(10 * time.Second) // A server that finds a copy of itself this soon after starting would exit.
	resume()
	for server, other := range map[*daemon]string{moved: original.loggedAddress("advertise"), original: "127.0.0.1"} {
		problem := "another copy of its data folder runs at " + other
		eventually(t, "status names the copy", func() bool { return strings.Contains(server.holdco("status").ok(), problem) })
		_, found := server.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
		contains(t, found["server s1"].Detail, problem)
	}
}
