package firecracker

import (
	"runtime"
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/vmboot"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestMachineFollowsTheProfile(t *testing.T) {
	for name, c := range map[string]struct {
		profile  *api.Profile
		enforced []string
		want     machine
	}{
		"no limits": {want: machine{vcpus: 1, memory: defaultMemory, disk: defaultDisk}},
		"sizes round down": {
			profile: &api.Profile{Memory: 200e6, Disk: 10e6},
			want:    machine{vcpus: 1, memory: 190 << 20, disk: 2441 << 12},
		},
		"more than there is": {
			profile: &api.Profile{Cpus: 4096, Disk: 1 << 50},
			want:    machine{vcpus: min(runtime.NumCPU(), maxVCPUs), memory: defaultMemory, disk: maxDisk},
		},
		"the host holds part of a CPU": {
			profile: &api.Profile{Cpus: 0.5}, enforced: []string{"cpus"},
			want: machine{vcpus: 1, memory: defaultMemory, disk: defaultDisk},
		},
		"the guest holds the rest": {
			profile: &api.Profile{Cpus: 0.5, Pids: 9, Permit: []string{"root", "workspace-exec"}},
			want: machine{
				vcpus: 1, memory: defaultMemory, disk: defaultDisk, init: vmboot.Options{Root: true, Exec: true, Pids: 9, CPUs: 0.5},
			},
		},
	} {
		got, err := newMachine(c.profile, c.enforced)
		check(t, err)
		if got.vmm.Memory <= got.memory || got.vmm.CPUs != c.profile.GetCpus() {
			t.Errorf("%s: the VMM's limits are %+v", name, got.vmm)
		}
		if c.want.vmm = got.vmm; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestMachineTooSmallToBoot(t *testing.T) {
	_, err := newMachine(&api.Profile{Memory: 64 << 20}, nil)
	wantError(t, err, "at least 128 MiB of memory", "gives 64 MiB", "raise its memory")
	_, err = newMachine(&api.Profile{Disk: 1 << 20}, nil)
	wantError(t, err, "at least 8.0 MiB of disk", "raise its disk")
}
