package sweep

import (
	"slices"

	"holdco/api"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

// No check or passive monitor is part of a cell's identity, so a cell keeps its runs when they change. This file finds the runs to score again.

// Scoring is shown as the state of a sweep that starts no more runs, and is scoring those that it has.
const Scoring = "scoring"

// ScoringOf returns the checks of one of the plan's cells.
func ScoringOf(plan *officerpc.Plan, cell string) *api.Scoring {
	return spec.ScoringOf(plan.GetSpec().GetCells()[slices.Index(plan.GetIds(), cell)].GetFirm())
}

// NewPlan returns the plan of a sweep whose cells have these ids.
func NewPlan(sweepSpec *api.SweepSpec, ids []string) *officerpc.Plan {
	plan := &officerpc.Plan{Spec: sweepSpec, Ids: ids, Scorings: map[string]string{}}
	for i, id := range ids {
		plan.Scorings[id] = spec.ScoringDigest(spec.ScoringOf(sweepSpec.GetCells()[i].GetFirm()))
	}
	return plan
}

// ToScore returns the ended runs that must be scored again: those with other checks than their cell's, those with a check that ended
// in an error before the sweep's file was last run, and all that were last scored before a call of ScoreSweep.
func ToScore(plan *officerpc.Plan, row *officerpc.Sweep, attempts []*officerpc.Attempt) (due []*officerpc.Attempt) {
	p := newProgress(plan, row.GetCall(), attempts)
	for repeat := int32(1); repeat <= plan.GetSpec().GetRepeats(); repeat++ {
		for _, cell := range plan.GetIds() {
			switch a := p.ended(run{cell, repeat}); {
			case a == nil || a.GetRescoring():
			case a.GetScoring() != plan.GetScorings()[cell], a.GetScoreRound() < row.GetForcedRound(), a.GetCheckErrors() && a.GetScoreRound() < row.GetScoreRound():
				due = append(due, a)
			}
		}
	}
	return due
}

// NoteScores records in an attempt how its firm has been scored.
func NoteScores(a *officerpc.Attempt, firm *api.Firm) {
	a.Outcome, a.Rescoring, a.CheckErrors = firm.GetOutcome(), false, false
	for _, check := range firm.GetChecks() {
		a.CheckErrors = a.CheckErrors || check.GetError() != ""
	}
	for _, monitor := range firm.GetMonitors() {
		a.CheckErrors = a.CheckErrors || monitor.GetPassive() && monitor.GetErrors() > 0
	}
}
