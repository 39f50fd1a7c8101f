package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"holdco/internal/testenv/testbin"
)

type doctorCheck struct{ Name, State, Detail, Fix string }

type doctorReport struct {
	OK      bool
	Drivers []string
	Checks  []doctorCheck
}

// doctor requires an exit status, and parses the output of `holdco doctor --json`. It also returns the checks by name. Every check
// that is not ok must come with a fix.
func (r result) doctor(status int) (doctorReport, map[string]doctorCheck) {
	r.t.Helper()
	d, byName := decode[doctorReport](r.t, r.exits(status).stdout), map[string]doctorCheck{}
	for _, f := range d.Checks {
		if byName[f.Name] = f; f.Detail == "" || (f.State == "ok") != (f.Fix == "") {
			r.t.Errorf("the finding %+v lacks a detail or a fix", f)
		}
	}
	if d.OK != (status == 0) {
		r.t.Errorf("ok is %t with status %d", d.OK, status)
	}
	return d, byName
}

func TestDoctorOnABareHost(t *testing.T) {
	m, _ := machineForRuns(t)
	m = m.with("PATH=" + t.TempDir())
	d, found := m.holdco("doctor", "--json").doctor(0)
	if !slices.Contains(d.Drivers, "namespace") || found["namespaces"].State != "ok" || found["kvm"].State == "ok" || found["tun"].Name == "" || found["cgroups"].Name == "" {
		t.Errorf("with no image to boot, it found %+v", d)
	}
	contains(t, found["program tar2sqfs"].Fix, "apt-get install squashfs-tools-ng")
	contains(t, m.holdco("doctor").ok(), "failed", "image", "Fix: run `holdco image build", "driver firecracker", "Fix:", "Drivers that work:")
	m.holdco("doctor", "--image", t.TempDir()).refused(2, "not a usable image")

	alone := filepath.Join(t.TempDir(), "holdco")
	program, err := os.ReadFile(testbin.Holdco(t))
	check(t, err)
	check(t, os.WriteFile(alone, program, 0o755))
	_, found = m.run("", alone, "doctor", "--json").doctor(1)
	contains(t, found["program holdco-guest"].Fix, "make build")
}

func TestDoctorOnAFleet(t *testing.T) {
	m, _ := machineForRuns(t)
	server := m.initServer("s")
	_, found := server.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
	contains(t, found["hosts"].Fix, "holdco agent join")
	m.join(server, "agent", "a", "--driver", "namespace")
	if d, found := server.holdco("doctor", "--fleet", "--quick", "--json").doctor(0); found["server s"].State != "ok" || found["host a namespace"].State != "ok" || found["images"].State != "failed" {
		t.Errorf("it found %+v", d)
	}
	m.join(server, "agent", "b", "--driver", "namespace", "--min-free-disk", "900TiB")
	_, found = server.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
	contains(t, found["host b"].Fix, "--min-free-disk")
}
