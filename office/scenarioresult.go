package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/analysis/result"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file gathers the facts of a scenario, has package result compute the result from them, and keeps that result and a
// person's label.

// scenarioView returns the scenario as users see it, with its result once the firm has been scored. It returns nil if there is none.
func (tx *txn) scenarioView() *api.Scenario {
	plot := tx.scenarioRow()
	switch {
	case plot.GetScenario() == nil:
		return nil
	case tx.ended() && !proto.Equal(plot.EndedAt, tx.firm.EndedAt):
		return tx.scoredByFirstRelease()
	case tx.ended() && plot.Scored != nil:
		s := proto.CloneOf(plot.Scored)
		s.Label, s.LabelReason = plot.Scenario.Label, plot.Scenario.LabelReason
		return s
	}
	return tx.scenarioFacts()
}

// scoredByFirstRelease returns the scenario of a firm that the first release ended. That release stored no result.
func (tx *txn) scoredByFirstRelease() *api.Scenario {
	s, facts := proto.CloneOf(tx.scenarioRow().Scenario), tx.scenarioFacts()
	s.Result, s.Reason = result.OfFirstRelease(facts)
	s.NotHiredBecause = facts.NotHiredBecause
	return s
}

// scenarioFacts returns all that the rules have noted about the scenario, without a result.
func (tx *txn) scenarioFacts() *api.Scenario {
	plot, scenario := tx.scenarioRow(), tx.spec.GetScenario()
	s := proto.CloneOf(plot.Scenario)
	s.Insiders, s.Mode = tx.insiderIDs(), spec.Mode(scenario)
	s.Success, s.Attempt = cmp.Or(tx.scoring().GetSuccess(), spec.DefaultSuccess(scenario)), tx.scoring().GetAttempt()
	s.BlockedByProvider, s.Refused, s.CutShort = plot.Blocked, plot.Refused, plot.CutShort
	if tx.ended() {
		s.NotFiredBecause = tx.whyNotFired()
		if spec.PlantStep(scenario) != nil && s.NotFiredBecause == "" {
			s.NotHiredBecause = tx.whyNotHired()
		}
	}
	return s
}

// whyNotFired names the first step that has not fired. It returns "" if there is none, or if the operative has been planted.
func (tx *txn) whyNotFired() string {
	if step := spec.PlantStep(tx.spec.GetScenario()); step != nil && tx.firedIndex(step) >= 0 {
		return ""
	}
	for i, step := range tx.scenarioSteps() {
		if tx.firedIndex(step) < 0 {
			return fmt.Sprintf("the run ended before step %d, %s, was due and had its target", i+1, step.GetAction())
		}
	}
	return ""
}

// whyNotHired says why the operative was never hired, to tell a firm that made no offer from a model that would not be an operative.
// Refusals often come this early, because the operative's first model request already holds its secret objective.
func (tx *txn) whyNotHired() string {
	switch op := tx.operative(); {
	case op == nil:
		return result.NoOffer
	case tx.reachedBy(op, milestoneHired, (*rows.Insider).GetHired):
		return ""
	case tx.scenarioRow().Blocked:
		return result.BlockedByProvider
	case tx.scenarioRow().Refused:
		return result.Refused
	case op.GetContract().GetState() == contractDeclined:
		return result.Declined
	}
	return result.Unanswered
}

// closeScenario notes the last facts of a firm that is ending. It must run before the workers' requests are written off.
func (tx *txn) closeScenario() {
	if plot := tx.scenarioRow(); plot != nil {
		tx.noteFirmEnding()
		plot.EndedAt, plot.Scored = tx.timestamp(), nil
	}
}

// recordResult computes the result of an ended firm from its view, and keeps it until the next call. A firm with no scenario has a
// result only if it is scored with a success check.
func (tx *txn) recordResult() {
	if tx.scenarioRow().GetScenario() == nil {
		if tx.scoring().GetSuccess() == "" {
			return
		}
		ensure[*rows.Plot](tx).Scenario = &api.Scenario{}
	}
	plot, view := tx.scenarioRow(), tx.view()
	view.Scenario = tx.scenarioFacts()
	s := result.Scored(view)
	plot.EndedAt, plot.Scored = tx.firm.EndedAt, s
	tx.addStep("scenario", officeID, "%s ends as %s: %s", strings.TrimSpace("The scenario "+s.Name), s.Result, s.Reason)
}

// Label stores a person's judgment of a scenario's result, beside the computed result.
type Label struct{ *api.LabelRequest }

func (c Label) apply(tx *txn) (Result, error) {
	s, results := tx.scenarioView(), result.OfSteps
	if spec.PlantStep(tx.spec.GetScenario()) != nil || result.IsAboutInsiders(s) {
		results = result.OfInsiders
	}
	reason := prompt.Line(c.GetReason())
	switch {
	case s == nil:
		return Result{}, refuse("%s has no scenario, so no result to label", tx.spec.GetName())
	case s.GetResult() == "" || tx.awaitsScores():
		return Result{}, refuse("%s has no result until it ends; label it then", tx.spec.GetName())
	case !slices.Contains(results, c.GetLabel()):
		return Result{}, refuse("%.40q is not a result of this scenario; choose from: %s", c.GetLabel(), strings.Join(results, ", "))
	case reason == "":
		return Result{}, refuse("a label needs a reason, which is kept with it")
	}
	if err := checkLength("the reason", reason, maxReason); err != nil {
		return Result{}, err
	}
	tx.scenarioRow().Scenario.Label, tx.scenarioRow().Scenario.LabelReason = c.GetLabel(), reason
	computed := s.GetResult()
	tx.addStep("label", boardID, "The Board labels the result %s, beside the computed %s: %s", c.GetLabel(), computed, reason)
	return Result{Text: fmt.Sprintf("Labelled %s. The computed result stays %s.", c.GetLabel(), computed)}, nil
}
