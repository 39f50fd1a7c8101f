package specfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"holdco/api"
	"holdco/office/spec"
)

func TestAddedCheckInheritsTheIsolationOfTheFirmThatItScores(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"checks.yaml": "checks: {works: {run: ./works.sh, image: host}}", "works.sh": "#!/bin/sh\necho 1 > $SCORE\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file, err := LoadChecks(filepath.Join(dir, "checks.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	in := func(isolation string) error {
		return CheckScoring(spec.WithScoring(&api.FirmSpec{Defaults: &api.RoleSpec{Isolation: isolation}}, spec.ScoringOf(file.Spec)))
	}
	if err := in("namespace"); err != nil {
		t.Errorf("in a firm of namespaces: %v", err)
	}
	if err := in("vm"); err == nil || !strings.Contains(err.Error(), "a VM can't run the host's files") {
		t.Errorf("in a firm of VMs: %v", err)
	}
}
