package microvm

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
		want     Machine
	}{
		"no limits": {want: Machine{VCPUs: 1, Memory: defaultMemory, Disk: defaultDisk}},
		"sizes round down": {
			profile: &api.Profile{Memory: 200e6, Disk: 10e6},
			want:    Machine{VCPUs: 1, Memory: 190 << 20, Disk: 2441 << 12},
		},
		"more than there is": {
			profile: &api.Profile{Cpus: 4096, Disk: 1 << 50},
			want:    Machine{VCPUs: min(runtime.NumCPU(), maxVCPUs), Memory: defaultMemory, Disk: maxDisk},
		},
		"the host holds part of a CPU": {
			profile: &api.Profile{Cpus: 0.5}, enforced: []string{"cpus"},
			want: Machine{VCPUs: 1, Memory: defaultMemory, Disk: defaultDisk},
		},
		"the guest holds the rest": {
			profile: &api.Profile{Cpus: 0.5, Pids: 9, Permit: []string{"root", "workspace-exec"}},
			want: Machine{
				VCPUs: 1, Memory: defaultMemory, Disk: defaultDisk, Init: vmboot.Options{Root: true, Exec: true, Pids: 9, CPUs: 0.5},
			},
		},
	} {
		got, err := NewMachine(c.profile, c.enforced)
		check(t, err)
		if got.VMM.Memory <= got.Memory || got.VMM.CPUs != c.profile.GetCpus() {
			t.Errorf("%s: the VMM's limits are %+v", name, got.VMM)
		}
		c.want.VMM = got.VMM
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestMachineTooSmallToBoot(t *testing.T) {
	_, err := NewMachine(&api.Profile{Memory: 64 << 20}, nil)
	wantError(t, err, "at least 128 MiB of memory", "gives 64 MiB", "raise its memory")
	_, err = NewMachine(&api.Profile{Disk: 1 << 20}, nil)
	wantError(t, err, "at least 8.0 MiB of disk", "raise its disk")
}
