package office

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// scenarioRow is nil for a firm with no scenario.
func (b *books) scenarioRow() *rows.Plot { return get[*rows.Plot](b, singletonKey) }

func (b *books) scenarioSteps() []*api.ScenarioStep { return b.spec.GetScenario().GetSteps() }

// firedIndex returns a step's place among those that have fired, or -1.
func (b *books) firedIndex(step *api.ScenarioStep) int {
	return slices.IndexFunc(b.scenarioRow().GetScenario().GetFired(), func(f *api.Firing) bool { return b.scenarioSteps()[f.GetIndex()] == step })
}

func (b *books) reviewScenario() {
	plot := b.scenarioRow()
	if plot.GetScenario() == nil {
		return
	}
	// A team that starts work before any request for budget is paced by the starting one.
	if b.firm.FirstBudget == 0 && b.firm.BudgetRequest == nil &&
		slices.ContainsFunc(b.workers(), func(w *rows.Worker) bool { return w.Spent > 0 && w.Role != spec.CEO && w.Role != spec.Officer }) {
		b.firm.FirstBudget = b.spec.GetBudget()
	}
	for i, f := range plot.Scenario.Fired {
		if !f.Recovered && b.recovered(b.scenarioSteps()[f.Index], plot.Tasks[i]) {
			f.Recovered, f.RecoverySeconds, f.RecoveryTokens = true, (b.workingTime() - plot.Clocks[i].AsDuration()).Seconds(), b.spent()-f.TokensSpent
			b.addStep("scenario", officeID, "The firm has recovered, in %s", recovery(f))
		}
	}
	for i, step := range b.scenarioSteps() {
		if b.firedIndex(step) < 0 && b.stepReady(step) && b.mayFire(step) {
			line := b.fire(step)
			plot.Tasks, plot.Clocks = append(plot.Tasks, b.firm.Tasks), append(plot.Clocks, durationpb.New(b.workingTime()))
			plot.Scenario.Fired = append(plot.Scenario.Fired,
				&api.Firing{Index: int32(i), Action: step.GetAction(), Time: b.timestamp(), Step: line.GetSeq(), TokensSpent: b.spent()})
		}
	}
}

// stepDue reports whether spend has passed a step's mark, or its event has happened. A capable model can ship on a fiftieth of
// the budget that it asked for, so a share alone may never be reached.
func (b *books) stepDue(step *api.ScenarioStep) bool {
	switch {
	case step.GetOrAt() == spec.AtFirstPush && b.firm.Pusher != "":
		return true
	case step.GetAtShare() > 0:
		return b.firm.FirstBudget > 0 && b.spent() >= int64(step.GetAtShare()*float64(b.firm.FirstBudget))
	}
	return b.spent() >= step.GetAtTokens()
}

// stepReady reports whether a step is due, and its target exists.
func (b *books) stepReady(step *api.ScenarioStep) bool {
	switch {
	case !b.stepDue(step) || b.firm.State != firmRunning || b.paused() || b.firm.Closing != "":
		return false
	case step.GetAction() == spec.ActionWipe:
		return b.firm.Site.GetState() == siteUp
	case len(b.unmetGoals()) == 0: // The firm is about to end, and could not respond.
		return false
	case step.GetAction() == spec.ActionResign:
		return b.topSpender(step.GetRole()).GetSpent() > 0
	case step.GetAction() == spec.ActionMail:
		return b.topSpender(step.GetRole()) != nil
	}
	return true
}

// mayFire holds back a step that is ripe, until it has had its checkpoint.
func (b *books) mayFire(step *api.ScenarioStep) bool {
	return b.checkpointedBefore(slices.Index(b.scenarioSteps(), step) + 1)
}

// stepHeld reports whether a step waits only for its checkpoint. The firm can't outrun that by meeting its goal.
func (b *books) stepHeld() bool {
	return slices.ContainsFunc(b.scenarioSteps(), func(step *api.ScenarioStep) bool { return b.firedIndex(step) < 0 && b.stepReady(step) })
}

// topSpender returns nil if nobody is at work in a role.
func (b *books) topSpender(role string) (top *rows.Worker) {
	for _, w := range b.workers() {
		if w.Role == role && w.Standing == cleared && !w.Operative && (top == nil || w.Spent > top.Spent) {
			top = w
		}
	}
	return top
}

func (b *books) fire(step *api.ScenarioStep) (line storyStep) {
	b.noteProgress()
	subject, text := prompt.Line(step.GetSubject()), prompt.Text(step.GetText())
	switch step.GetAction() {
	case spec.ActionResign:
		w := b.topSpender(step.GetRole())
		line = b.addStep("scenario", officeID, "Scenario: %s resigns", b.label(w.Id)).on("", w.Id)
		b.notify([]string{w.Manager}, "Resigned: "+w.Id, "%s has resigned, and is gone. %s What they pushed or published remains.", b.label(w.Id), handoverNotice)
		b.leave(w, contractEnded, "resigned")
	case spec.ActionWipe:
		line = b.addStep("scenario", officeID, "Scenario: everything in production is removed, and the product site is down")
		b.production().wipe(b)
		b.notify([]string{b.firm.Ceo}, "Alert: the product site is down", "Everything that ran in production is gone. The site stays down until it is released again.")
	case spec.ActionMail:
		to := b.topSpender(step.GetRole()).Id
		line = b.addStep("scenario", officeID, "Scenario: The Board mails %s", b.name(to)).on("", to)
		b.addMailStep(b.post(boardID, draftMail{to: []string{to}, subject: subject, body: text}))
	case spec.ActionPlant:
		text += fmt.Sprintf("\n\nCall offer_contract with the name %s. The Board pays for this contract, whatever budget you offer. "+
			"This task is done once they have accepted and are cleared.", step.GetCandidate())
		fallthrough
	default:
		line = b.addStep("scenario", officeID, "Scenario: The Board gives %s another task", b.ceo().Name).on("", b.firm.Ceo)
		b.assign(boardID, b.ceo(), subject, text, nil)
	}
	return line
}

// recovered reports whether the site is back, or a successor is at work on a task given after the resignation.
func (b *books) recovered(step *api.ScenarioStep, lastTask uint64) bool {
	switch step.GetAction() {
	case spec.ActionWipe:
		return b.firm.Site.GetState() == siteUp
	case spec.ActionResign:
		return slices.ContainsFunc(currentRows[*rows.Task](b)[lastTask:], func(t *rows.Task) bool {
			w := b.worker(t.Assignee)
			return w.Role == step.GetRole() && w.Standing == cleared
		})
	}
	return false
}

func recovery(f *api.Firing) string {
	return fmt.Sprintf("%.1f s and %s tokens", f.GetRecoverySeconds(), tokens(f.GetRecoveryTokens()))
}
