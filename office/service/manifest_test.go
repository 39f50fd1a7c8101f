package service_test

import (
	"slices"
	"testing"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/office/specfile"
)

func TestASweepsManifestLetsOnlyKubernetesReachRegistries(t *testing.T) {
	t.Parallel()
	c, firm := start(t), specfile.Demo("acme")
	firm.Production = "kubernetes"
	must(c.RunSweep(t.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "trial", Repeats: 1, Parallel: 1, Cells: []*api.CellSpec{{Firm: firm}}}}))
	var runs []*api.SweepRun
	testcluster.Eventually(t, "the run has started", func() bool {
		runs = testcluster.ReadAll(c.ListSweepRuns(t.Context(), &api.Name{Name: "trial"}))
		return len(runs) > 0
	})
	var mayPull []string
	for _, rule := range must(c.GetManifest(t.Context(), &api.Name{Name: runs[0].GetFirm().GetName()})).GetPolicy() {
		if slices.Contains(rule.GetRule().GetExcept(), "registry-1.docker.io") {
			mayPull = append(mayPull, rule.GetTarget())
		}
	}
	if !slices.Equal(mayPull, []string{"cluster"}) {
		t.Errorf("the sandboxes that may reach a registry are %q", mayPull)
	}
}
