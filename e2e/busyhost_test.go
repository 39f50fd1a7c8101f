//go:build full

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/testenv/need"
)

// asService returns a copy of the machine whose programs start in their own CPU cgroup, as under systemd. Outside a cgroup, the
// kernel may give each session an equal share of the CPU. That alone would protect an agent from busy sandboxes, and the test would
// pass even if Holdco did nothing.
func (m *machine) asService() *machine {
	const version1 = "/sys/fs/cgroup/cpu"
	if _, err := os.Stat(filepath.Join(version1, "cpu.shares")); err != nil {
		return m
	}
	cgroup, err := os.MkdirTemp(version1, "holdco-test-")
	check(m.t, err)
	m.t.Cleanup(func() {
		eventually(m.t, "the service's cgroup is empty", func() bool { return os.Remove(cgroup) == nil })
	})
	other := m.with()
	other.prefix = []string{"sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$@"`, cgroup}
	return other
}

// runnable counts this machine's processes with the given name that are running or waiting for a CPU.
func runnable(t *testing.T, name string) (count int) {
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	check(t, err)
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // it may have ended
		if strings.Contains(string(stat), "("+name+") R") {
			count++
		}
	}
	return count
}

// This test is not parallel, since it keeps every CPU busy.
func TestABusySandboxStarvesNeitherItsHostNorItsNeighbour(t *testing.T) {
	const (
		processes = 900
		// watchFor is longer than a lease, so an agent that gets too little CPU to renew its lease would lose it.
		watchFor = 16 * time.Second
	)
	need.Root(t)
	server := local(t).initServer("s1")
	local(t).asService().join(server, "agent", "a", "--driver", "namespace")
	host := func() *api.Host { return decodeAll[api.Host](t, server.holdco("host", "list", "--json").ok())[0] }
	if !slices.Contains(host().GetDrivers()[0].GetEnforces(), "cpus") {
		t.Skip("the agent can make no cgroup for the CPU here")
	}
	server.createSandbox("busy", "")
	neighbour := server.createSandbox("neighbour", "")

	// Start many busy loops. They wait on a pipe until the last has started, so that they don't slow the starting of the rest. The
	// timeout ends them in case this test dies before it removes the sandbox.
	name := rand.Text()[:15]
	server.spawn("sandbox", "exec", "busy", "--", "timeout", "-s", "KILL", "90", "sh", "-c", fmt.Sprintf(
		`printf %s > /proc/self/comm; mkfifo go; for i in $(seq %d); do (: < go; while :; do :; done) & done; exec 3> go; wait`, name, processes))
	eventually(t, "the processes are busy", func() bool { return runnable(t, name) >= processes })

	work := server.spawn("sandbox", "exec", "neighbour", "--", "sh", "-c", `i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done; echo "counted to $i"`)
	for began := time.Now(); time.Since(began) < watchFor; time.Sleep(250 * time.Millisecond) {
		if now := host(); now.GetState() != "ready" {
			t.Fatalf("the host is %s: %s", now.GetState(), now.GetFault().GetReason())
		}
	}
	work.await("counted to 300000")
	neighbour("true").ok()
	if busy := runnable(t, name); busy < processes {
		t.Errorf("the neighbour's commands finished only once the busy processes were down to %d", busy)
	}
	if fenced := server.events("--kind", "fenced"); len(fenced) > 0 {
		t.Errorf("sandboxes were cut off: %v", fenced)
	}
	server.holdco("sandbox", "rm", "busy").ok()
}
