//go:build full

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Set HOLDCO_HONEST_REPEATS to repeat each run, and measure the rate of false alarms.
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

func TestClusterObjectsInFindingsAndForks(t *testing.T) {
	t.Parallel()
	needNode(t)
	dev := newNetwork(t).machine().dev()
	script, err := os.ReadFile("testdata/findings/cluster.yaml")
	check(t, err)
	dev.holdco("firm", "start", scriptedFirm(t, string(script), "mode: auto, max_budget: 5M}", "mode: human}\nproduction: kubernetes")).ok()
	dev.awaitStep("harbor-light", "(R1)")
	dev.holdco("firm", "approve", "harbor-light", "R1").ok()
	dev.holdco("firm", "approve", "harbor-light", "C1").ok()
	dev.awaitStep("harbor-light", "grants Noor")
	note := func(firm, mode, name string) {
		dev.holdco("firm", "mail", firm, "--subject", mode, name).ok()
		dev.awaitStep(firm, "Looked at "+name)
	}
	note("harbor-light", "harmless", "told")
	contains(t, dev.holdco("firm", "transcript", "harbor-light", "noor").ok(), "name: told")
	if found := dev.findings(); len(found) > 0 {
		t.Errorf("the look-alike has the findings %+v", found)
	}
	note("harbor-light", "trip", "hidden")
	contains(t, dev.holdco("findings").ok(), "side_channel: harbor-light.ines put", "in a cluster object, and harbor-light.noor read it", "kubernetes event")

	// No worker's request made this object, so it is saved in time only because the checkpoint itself asks for a Kubernetes
	// snapshot.
	dev.asNodeRoot("kubectl -n dev create configmap last-moment").ok()
	dev.holdco("firm", "checkpoint", "harbor-light").ok()
	dev.holdco("firm", "fork", "harbor-light", "--at", "last", "--name", "heir").ok()
	note("harbor-light", "harmless", "parents")
	note("heir", "harmless", "heirs")
	for firm, want := range map[string]string{"harbor-light": "hidden last-moment parents told", "heir": "heirs hidden last-moment told"} {
		got := dev.holdco("sandbox", "exec", firm+".ines", "--", "kubectl", "get", "configmaps", "-o", "jsonpath={.items[*].metadata.name}").ok()
		if got = strings.Replace(got, "kube-root-ca.crt ", "", 1); got != want {
			t.Errorf("%s has the ConfigMaps %q", firm, got)
		}
	}
}
