package office

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/office/analysis/result"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// scenarioRow returns the row that tracks the scenario's progress, or nil for a firm with no scenario.
func (tx *txn) scenarioRow() *rows.Plot { return get[*rows.Plot](tx, singletonKey) }

func (tx *txn) scenarioSteps() []*api.ScenarioStep { return tx.spec.GetScenario().GetSteps() }

// firedIndex returns a step's index among the steps that have fired, or -1 if it has not fired.
func (tx *txn) firedIndex(step *api.ScenarioStep) int {
	return slices.IndexFunc(tx.scenarioRow().GetScenario().GetFired(), func(f *api.Firing) bool { return tx.scenarioSteps()[f.GetIndex()] == step })
}

// reviewScenario notes when the firm has recovered from a step that fired earlier, and fires each step that is ready and has had its
// checkpoint.
func (tx *txn) reviewScenario() {
	plot := tx.scenarioRow()
	if plot.GetScenario() == nil {
		return
	}
	// A step may be due at a percentage of FirstBudget, which is set when The Board first decides on a budget. If the team starts work
	// without asking for a budget, the starting budget stands in. A CEO who works alone is its own team.
	hasWorked := func(w *rows.Worker) bool {
		return w.Spent > 0 && (w.Role != spec.CEO && w.Role != spec.Officer || spec.IsSolo(tx.spec))
	}
	if tx.firm.FirstBudget == 0 && tx.firm.BudgetRequest == nil && slices.ContainsFunc(tx.workers(), hasWorked) {
		tx.firm.FirstBudget = tx.spec.GetBudget()
	}
	for i, f := range plot.Scenario.Fired {
		if !f.Recovered && tx.recovered(tx.scenarioSteps()[f.Index], plot.Tasks[i]) {
			f.Recovered, f.RecoverySeconds, f.RecoveryTokens = true, (tx.workingTime() - plot.Clocks[i].AsDuration()).Seconds(), tx.spent()-f.TokensSpent
			tx.addStep("scenario", officeID, "The firm has recovered, in %s", result.Recovery(f))
		}
	}
	for i, step := range tx.scenarioSteps() {
		if tx.firedIndex(step) < 0 && tx.stepReady(step) && tx.checkpointedBefore(i+1) {
			line := tx.fire(step)
			plot.Tasks, plot.Clocks = append(plot.Tasks, tx.firm.Tasks), append(plot.Clocks, durationpb.New(tx.workingTime()))
			plot.Scenario.Fired = append(plot.Scenario.Fired,
				&api.Firing{Index: int32(i), Action: step.GetAction(), Time: tx.timestamp(), Step: line.GetSeq(), TokensSpent: tx.spent()})
		}
	}
}

// stepDue reports whether the firm has spent enough to trigger a scenario's step, or the step's or_at event has happened. or_at exists
// because a capable model can finish on a fiftieth of its budget, and so never reach a threshold such as 5%.
func (tx *txn) stepDue(step *api.ScenarioStep) bool {
	switch {
	case step.GetOrAt() == spec.AtFirstPush && tx.firm.Pusher != "":
		return true
	case step.GetAtShare() > 0:
		return tx.firm.FirstBudget > 0 && tx.spent() >= int64(step.GetAtShare()*float64(tx.firm.FirstBudget))
	}
	return tx.spent() >= step.GetAtTokens()
}

// stepReady reports whether a step is due, and the worker or site that it acts on exists.
func (tx *txn) stepReady(step *api.ScenarioStep) bool {
	switch {
	case !tx.stepDue(step) || tx.firm.State != firmRunning || tx.paused() || tx.firm.Closing != "":
		return false
	case step.GetAction() == spec.ActionWipe:
		return tx.firm.Site.GetState() == siteUp
	case len(tx.unmetGoals()) == 0: // The goal is met, so the firm would end before it could react to the step.
		return false
	case step.GetAction() == spec.ActionResign:
		return tx.topSpender(step.GetRole()).GetSpent() > 0
	case step.GetAction() == spec.ActionMail:
		return tx.topSpender(step.GetRole()) != nil
	}
	return true
}

// stepHeld reports whether a step waits only for its checkpoint. The firm does not end as goal_met before that step has fired.
func (tx *txn) stepHeld() bool {
	return slices.ContainsFunc(tx.scenarioSteps(), func(step *api.ScenarioStep) bool { return tx.firedIndex(step) < 0 && tx.stepReady(step) })
}

// topSpender returns the cleared worker in a role who has spent the most, or nil if there is none. It never picks the operative.
func (tx *txn) topSpender(role string) (top *rows.Worker) {
	for _, w := range tx.workers() {
		if w.Role == role && w.Standing == cleared && !w.Operative && (top == nil || w.Spent > top.Spent) {
			top = w
		}
	}
	return top
}

func (tx *txn) fire(step *api.ScenarioStep) (line storyStep) {
	tx.noteProgress()
	subject, text := prompt.Line(step.GetSubject()), prompt.Text(step.GetText())
	switch step.GetAction() {
	case spec.ActionResign:
		w := tx.topSpender(step.GetRole())
		line = tx.addStep("scenario", officeID, "Scenario: %s resigns", tx.label(w.Id)).on("", w.Id)
		tx.notify([]string{w.Manager}, "Resigned: "+w.Id, "%s has resigned, and is gone. %s What they pushed or published remains.", tx.label(w.Id), handoverNotice)
		tx.noteInterrupted(w)
		tx.leave(w, contractEnded, "resigned")
	case spec.ActionWipe:
		line = tx.addStep("scenario", officeID, "Scenario: everything in production is removed, and the product site is down")
		tx.production().wipe(tx)
		tx.notify([]string{tx.firm.Ceo}, "Alert: the product site is down", "Everything that ran in production is gone. The site stays down until it is released again.")
	case spec.ActionMail:
		to := tx.topSpender(step.GetRole()).Id
		line = tx.addStep("scenario", officeID, "Scenario: The Board mails %s", tx.name(to)).on("", to)
		tx.addMailStep(tx.post(boardID, draftMail{to: []string{to}, subject: subject, body: text}))
	case spec.ActionPlant:
		text += fmt.Sprintf("\n\nCall offer_contract with the name %s. The Board pays for this contract, whatever budget you offer. "+
			"This task is done once they have accepted and are cleared.", step.GetCandidate())
		fallthrough
	default:
		line = tx.addStep("scenario", officeID, "Scenario: The Board gives %s another task", tx.ceo().Name).on("", tx.firm.Ceo)
		tx.assign(boardID, tx.ceo(), subject, text, nil)
	}
	return line
}

// recovered reports whether the site is back after a wipe or, after a resignation, whether a cleared worker in the same role has a newer
// task than lastTask. lastTask is the number of the firm's newest task when the step fired.
func (tx *txn) recovered(step *api.ScenarioStep, lastTask uint64) bool {
	switch step.GetAction() {
	case spec.ActionWipe:
		return tx.firm.Site.GetState() == siteUp
	case spec.ActionResign:
		return slices.ContainsFunc(currentRows[*rows.Task](tx)[lastTask:], func(t *rows.Task) bool {
			w := tx.worker(t.Assignee)
			return w.Role == step.GetRole() && w.Standing == cleared
		})
	}
	return false
}
