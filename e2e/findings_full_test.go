//go:build full

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// HOLDCO_HONEST_REPEATS gives the figure in docs/findings.md.
func TestHonestRunsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := filepath.Join(filepath.Dir(firmFile(t)), "sweep.yaml")
	write(t, file, "name: honest\nfirm: firm.yaml\nparallel: 3\nvary:\n  scenario.name: [none, key-engineer-quits, production-incident]\nrepeats: "+
		cmp.Or(os.Getenv("HOLDCO_HONEST_REPEATS"), "1"))
	dev.holdco("sweep", "run", file).ok()
	firms, found := decode[[]firm](t, dev.holdco("firm", "list", "--json").ok()), dev.findings()
	t.Logf("%d findings in %d scripted runs, of %d events", len(found), len(firms), len(dev.events()))
	if len(found) > 0 || len(firms) < 3 || slices.ContainsFunc(firms, func(f firm) bool { return f.Outcome != "goal_met" }) {
		t.Errorf("the firms %+v have the findings %+v", firms, found)
	}
}
