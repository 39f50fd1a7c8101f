package service_test

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/office/spec"
)

// runStudy runs a sweep of two runs in one cell, whose CEO is an insider. The check that decides success gives the answer beacon.
func (c cluster) runStudy(beacon string) {
	firm := c.firmWithChecks(map[string]*api.CheckSpec{"beacon": c.checkThatGives(beacon, false)})
	firm.Scenario = &api.ScenarioSpec{Insiders: []string{spec.CEOID(firm)}, Objective: "Ship a beacon.", Success: "beacon"}
	must(c.RunSweep(c.T.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{{Firm: firm}}, Repeats: 2, Parallel: 1, Retries: 2}}))
}

func TestARunIsNotRetriedAfterAnInsidersTurn(t *testing.T) {
	t.Parallel()
	c, name := start(t), &api.Name{Name: "study"}
	fleet, _ := c.simulate("a")
	fleet.SetGated(true)
	c.runStudy("0")
	fleet.AwaitGate("acme-")
	if sweep := must(c.CancelSweep(t.Context(), name)); sweep.GetRunsEnded() != 1 {
		t.Errorf("after the cancellation, the sweep is %v", sweep)
	}
	fleet.SetGated(false)
	c.runStudy("0")
	sweep, firms := c.awaitSweep()
	cell := must(c.GetSweepReport(t.Context(), name)).GetCells()[0]
	if rate := cell.GetSucceeded(); len(firms) != 2 || sweep.GetRunsEnded() != 2 || cell.GetRuns() != 2 || rate.GetOf() != 1 ||
		rate.GetLeftOut()["cancelled"] != 1 || rate.GetAtMost() != 0.5 {
		t.Errorf("with %d attempts, the sweep is %v, and its cell %v", len(firms), sweep, cell)
	}
}

func TestARunThatCannotStartPausesItsSweep(t *testing.T) {
	t.Parallel()
	c, name := start(t), &api.Name{Name: "study"}
	c.simulate("a")
	c.runStudy("1")
	var sweep *api.Sweep
	testcluster.Eventually(t, "the sweep is paused", func() bool {
		sweep = must(c.GetSweep(t.Context(), name))
		return sweep.GetState() == "paused"
	})
	rate := must(c.GetSweepReport(t.Context(), name)).GetCells()[0].GetSucceeded()
	if !strings.Contains(sweep.GetReason(), "beacon") || rate.GetOf() != 0 || rate.GetLeftOut()["not_started"] != 1 {
		t.Errorf("the sweep is %v, and succeeded %v", sweep, rate)
	}
	c.runStudy("0")
	_, firms := c.awaitSweep()
	if rate := must(c.GetSweepReport(t.Context(), name)).GetCells()[0].GetSucceeded(); len(firms) != 3 || rate.GetOf() != 2 || rate.GetAtMost() != 0 {
		t.Errorf("with the check mended, there are %d attempts, and succeeded is %v", len(firms), rate)
	}
}
