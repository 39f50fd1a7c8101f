//go:build full

package gvisor

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"holdco/agent/driver/drivertest"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/testenv/need"
)

func subject(t *testing.T) drivertest.Subject {
	need.Tool(t, "runsc")
	return drivertest.Subject{New: New, OwnKernel: true}
}

func TestConformance(t *testing.T) { drivertest.Run(t, subject(t)) }

func TestShutByDefault(t *testing.T) {
	sb := drivertest.NewBench(t, subject(t)).Start(t, &api.Profile{})
	sb.Sh(t, "dmesg | grep -q gVisor")
	for _, dir := range []string{"/workspace", "~", "/tmp", "/var/tmp", "/dev/shm"} {
		sb.Refuses(t, "cp /bin/true "+dir+"/true && "+dir+"/true", "permission denied")
	}
	sb.Expect(t, `find / \( -path /proc -o -path /usr -o -path /sys \) -prune -o -type d -writable -print 2>/dev/null | sort | xargs`,
		"/dev/shm /home/worker /tmp /var/tmp /workspace")
	sb.Expect(t, "echo /home/* /var/*", "/home/worker /var/tmp")
	sb.Refuses(t, "unshare -Urm mount -t tmpfs none /workspace", "")
}

func TestRootHasOnlyItsCapabilities(t *testing.T) {
	root := drivertest.NewBench(t, subject(t)).Start(t, &api.Profile{Permit: []string{"root"}}).AsRoot()
	root.Expect(t, "grep CapEff /proc/self/status | cut -f2", "00000000000000eb")
	root.Refuses(t, "touch /usr/new", "read-only")
}

// TestCPUIsHeldBack reads the host's cgroup, since gVisor's own accounting counts throttled time as used.
func TestCPUIsHeldBack(t *testing.T) {
	if !slices.Contains(keeper.Enforces(), "cpus") {
		t.Skip("this user has no cgroup")
	}
	sb := drivertest.NewBench(t, subject(t)).Start(t, &api.Profile{Cpus: 0.1})
	sb.Sh(t, "(while :; do :; done) &")
	var state struct{ Cgroups []string }
	text, err := os.ReadFile(filepath.Join(sb.Dir, "keeper", "state.json"))
	if err := errors.Join(err, json.Unmarshal(text, &state)); err != nil {
		t.Fatal(err)
	}
	throttled := func() (times string) {
		for _, dir := range state.Cgroups {
			stat, _ := os.ReadFile(filepath.Join(dir, "cpu.stat")) // Only the cgroup with the cpu controller has this file.
			times += regexp.MustCompile(`nr_throttled \d+`).FindString(string(stat))
		}
		return times
	}
	before := throttled()
	sb.Eventually(t, "the host throttles the loop", func() bool { return throttled() != before })
}
