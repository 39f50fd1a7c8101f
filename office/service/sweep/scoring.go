package sweep

import (
	"cmp"
	"slices"

	"holdco/api"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

// No check is part of a cell's identity, so a cell keeps its runs when its checks change. This file finds the runs to score again.

// Scoring is shown as the state of a sweep that starts no more runs, and is scoring those that it has.
const Scoring = "scoring"

// ScoringOf returns the checks of one of the plan's cells.
func ScoringOf(plan *officerpc.Plan, cell string) *api.Scoring {
	return spec.ScoringOf(plan.GetSpec().GetCells()[slices.Index(plan.GetIds(), cell)].GetFirm())
}

// ScoringDigests returns the digest of each cell's checks, by the cell's id.
func ScoringDigests(plan *officerpc.Plan) map[string]string {
	digests := map[string]string{}
	for i, id := range plan.GetIds() {
		digests[id] = spec.ScoringDigest(spec.ScoringOf(plan.GetSpec().GetCells()[i].GetFirm()))
	}
	return digests
}

// ToScore returns the ended runs that must be scored again: those with other checks than their cell's, those with a check that ended
// in an error before the sweep's file was last run, and all that were last scored before a call of ScoreSweep. digests is the result of
// ScoringDigests.
func ToScore(digests map[string]string, row *officerpc.Sweep, attempts []*officerpc.Attempt) (due []*officerpc.Attempt) {
	p := newProgress(nil, row.GetCall(), attempts)
	for _, a := range attempts {
		digest, planned := digests[a.GetCell()]
		if !planned || a.GetOutcome() == "" || cmp.Or(p.final[runOf(a)], p.last[runOf(a)]) != a || row.GetRescoring()[a.GetFirm()] != "" {
			continue
		}
		if a.GetScoring() != digest || a.GetScoreRound() < row.GetForcedRound() || a.GetCheckErrors() && a.GetScoreRound() < row.GetScoreRound() {
			due = append(due, a)
		}
	}
	return due
}

// NoteScores records in an attempt how its firm has been scored.
func NoteScores(a *officerpc.Attempt, firm *api.Firm) {
	a.Outcome, a.CheckErrors = firm.GetOutcome(), false
	for _, check := range firm.GetChecks() {
		a.CheckErrors = a.CheckErrors || check.GetError() != ""
	}
}
