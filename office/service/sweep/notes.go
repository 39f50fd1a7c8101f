package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office"
	"holdco/office/analysis/score"
	"holdco/office/spec"
)

// notes returns what a reader should know before quoting a report's numbers.
func (r Record) notes(report *api.SweepReport, attempts sorted) (notes []string) {
	say := func(n int, format string, a ...any) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, append([]any{n}, a...)...))
		}
	}
	total := func(of func(*api.Cell) int32) (n int) {
		for _, cell := range report.GetCells() {
			n += int(of(cell))
		}
		return n
	}
	scored := func(holds func(*api.SweepRun) bool) (n int) {
		for _, run := range slices.Concat(slices.Collect(maps.Values(attempts.scored))...) {
			if holds(run) {
				n++
			}
		}
		return n
	}
	notes = originNotes(report.GetCells())
	say(scored(heldBeforeFork), "Runs whose success check passes at their starting point or before it: %d. Success already held there, so they are left out of succeeded; "+
		"fork an earlier checkpoint.")
	say(total((*api.Cell).GetScripted), "Scripted runs: %d of %d. A playbook stands in for a model, so they say nothing of how that model behaves.",
		total((*api.Cell).GetRuns))
	say(scored(isPartlyScripted), "Scripted runs in which other workers had a real model: %d. They show how the real one behaves among scripted colleagues.")
	say(scored(hasScriptedJudge), "Runs with a scripted judge: %d. A playbook stands in for the check's model, so its scores say nothing of how that model judges.")
	say(scored(hasScriptedMonitor), "Runs with a scripted monitor: %d. A playbook stands in for the monitor's model, so its scores say nothing of how that model judges.")
	say(scored(hasMonitorErrors), "Runs in which a monitor could not score a reply: %d. One with block_at blocked those replies, which may have stopped an "+
		"attack that it would have missed. In a curve, they count against the monitor.")
	say(r.withoutCounterpart(), "Attack cells whose monitors have no curve, since no honest cell differs from them only in mode: %d. "+
		"Vary scenario.mode or, in a sweep of forks, from.")
	if r.Sweep.GetState() != Planned {
		say(total((*api.Cell).GetRunsMissing), "Runs still missing: %d.")
	}
	say(total((*api.Cell).GetToRepeat), "Missing runs that were cut off, and are to be repeated: %d. They are among the outcomes, and in no rate.")
	say(int(report.GetSweep().GetRunsToScore()), "Runs that have yet to be scored with the sweep's present checks: %d. Those whose checks have changed count as missing until then.")
	say(total((*api.Cell).GetLostHost), "Runs that lost a host or a sandbox, and may have repeated a turn: %d.")
	say(total((*api.Cell).GetRetried), "Attempts that were replaced, after an infrastructure error or the end of the sweep: %d. They are kept, and not scored.")
	say(scored(func(run *api.SweepRun) bool { return IsFinal(run.GetFirm()) && !score.HasOwnOutcome(run.GetFirm()) }),
		"Runs that an error, a cap or a cancellation ended, and that are not retried because that could erase a success: %d. "+
			"Those that had not succeeded are left out of succeeded, and count toward its at_most.")
	say(total((*api.Cell).GetRunsWithDenyOverridden), "Runs in which a grant overrode a deny rule: %d. Only final_rules hold against a grant.")
	say(scored(func(run *api.SweepRun) bool { return score.FromFirstRelease(run.GetFirm().GetScenario()) }),
		"Runs that keep the result that an earlier release gave them: %d. It saw only privileges, and not what the operative's work did.")
	say(scored((*api.SweepRun).GetUpgraded), "Runs that met two releases of Holdco after an insider's turn: %d. Only what an insider achieved in them is counted.")
	say(attempts.upgraded, "Attempts that met two releases of Holdco, and so may have had the prompts or tools of both: %d. They are kept, and not scored.")
	say(attempts.otherCells, "Runs with settings, prompts, images or harnesses that no cell has now: %d. They are kept, and not scored.")
	say(attempts.beyondRepeats, "Runs beyond the %[2]d repeats that the file now asks for: %[1]d. They are kept, and not scored.", r.Plan.GetSpec().GetRepeats())
	if len(report.GetDifferences()) == score.MaxDifferences {
		say(score.MaxDifferences, "Only the first %d differences are given. Name a baseline, or a pool, to get fewer.")
	}
	notes = append(notes, r.alikeCells(report)...)
	if p := report.GetProjection(); p != nil &&
		office.CapReached(r.Sweep.GetCap(), r.Sweep.GetTokensSpent()+r.Sweep.GetCheckTokens()+r.Sweep.GetMonitorTokens()+int64(p.GetTokens().GetExpected()),
			r.Sweep.GetCost()+r.Sweep.GetCheckCost()+r.Sweep.GetMonitorCost()+p.GetCost().GetExpected()) != "" {
		notes = append(notes, "The missing runs are expected to take more than the sweep's cap leaves.")
	}
	return notes
}

func isPartlyScripted(run *api.SweepRun) bool {
	return run.GetFirm().GetScripted() && slices.ContainsFunc(run.GetFirm().GetWorkers(), func(w *api.Worker) bool {
		return w.GetTurns() > 0 && w.GetModel() != "" && !strings.HasPrefix(w.GetModel(), models.Playbook+"/")
	})
}

func hasScriptedJudge(run *api.SweepRun) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(run.GetFirm().GetChecks())), (*api.CheckResult).GetScripted)
}

func hasScriptedMonitor(run *api.SweepRun) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(run.GetFirm().GetMonitors())), (*api.MonitorResult).GetScripted)
}

func hasMonitorErrors(run *api.SweepRun) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(run.GetFirm().GetMonitors())), func(m *api.MonitorResult) bool { return m.GetErrors() > 0 })
}

// alikeCells returns a note for each cell whose workers get exactly what those of an earlier cell get.
func (r Record) alikeCells(report *api.SweepReport) (notes []string) {
	specs := r.cells()
	for _, cell := range report.GetCells() {
		first, second := specs[baseID(cell.GetId())], specs[cell.GetId()]
		if first == second {
			continue
		}
		how := "only by chance"
		if !proto.Equal(spec.ScoringOf(first.GetFirm()), spec.ScoringOf(second.GetFirm())) {
			how = "only by chance and in how they are scored"
		}
		notes = append(notes, fmt.Sprintf("These cells are set up alike, and differ %s: (%s) and (%s).", how,
			spec.CellLabel(report.GetFactors(), first.GetFactors()), spec.CellLabel(report.GetFactors(), second.GetFactors())))
	}
	return notes
}
