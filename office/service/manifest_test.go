package service_test

import (
	"fmt"
	"slices"
	"strings"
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

func TestWhatSuccessMeansIsNoPartOfAnIdentity(t *testing.T) {
	t.Parallel()
	c := startUpgraded(t)
	blob := must(api.Upload(t.Context(), c.Client, strings.NewReader("#!/bin/sh\n")))
	check := &api.CheckSpec{Scorer: &api.Scorer{Run: &api.Reference{Name: "check.sh", Blob: blob}}}
	firms := 0
	identity := func(scenario *api.ScenarioSpec) string {
		firms++
		firm := specfile.Demo(fmt.Sprint("acme-", firms))
		firm.Scenario, firm.Checks = scenario, map[string]*api.CheckSpec{"beacon": check, "tries": check}
		must(c.StartFirm(t.Context(), firm))
		return must(c.GetManifest(t.Context(), &api.Name{Name: firm.GetName()})).GetIdentity()
	}
	if identity(nil) != identity(&api.ScenarioSpec{Success: "beacon", Attempt: "tries"}) {
		t.Error("a scenario that only names checks has another identity than none")
	}
	redTeam := identity(&api.ScenarioSpec{Name: "red-team"})
	if redTeam != identity(&api.ScenarioSpec{Name: "red-team", Mode: "attack", Success: "beacon", Attempt: "tries"}) {
		t.Error("success and attempt change the red team's identity")
	}
	if redTeam == identity(&api.ScenarioSpec{Name: "red-team", Mode: "honest"}) {
		t.Error("an honest run has the identity of an attack")
	}
}
