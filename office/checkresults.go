package office

import (
	"cmp"
	"fmt"
	"strings"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file turns an ended firm's scores into the result of each check, and into its outcome. An error is never taken for a score.

const noTurnYet = "the firm ended before any worker had a turn"

func (tx *txn) passes(name string, score *api.Score) bool {
	return score != nil && score.Score != nil && score.GetScore() >= spec.PassAt(tx.scoring().GetChecks()[name])
}

func passedAtStart(name string, score *api.Score) string {
	return fmt.Sprintf("the success check %s passes before the first turn, with %s, so it says nothing of the workers; "+
		"change the check or the starting files", name, describeScore(score.GetScore(), score.GetReason()))
}

func describeScore(score float64, reason string) string {
	if reason == "" {
		return fmt.Sprintf("the score %.4g", score)
	}
	return fmt.Sprintf("the score %.4g (%q)", score, reason)
}

// checkResult returns a check's highest score. If that doesn't pass and some moment has no score, the check might have passed
// then, so the result is an error.
func (tx *txn) checkResult(name string) *api.CheckResult {
	check := tx.scoring().GetChecks()[name]
	result := &api.CheckResult{Scorer: tx.scorerDigest(name), Goal: check.GetGoal(), When: spec.When(tx.scoring(), name),
		Scripted: strings.HasPrefix(check.GetScorer().GetSettings().GetModel(), models.Playbook+"/")}
	if name == tx.successCheck() && tx.passedBefore(name) != "" {
		result.Error = tx.passedBefore(name)
		return result
	}
	if !tx.anyoneHadTurn() || tx.firm.Outcome == OutcomeNotStarted {
		result.Error = noTurnYet
		return result
	}
	var best *api.Score
	var failure string
	if tx.scoresEachRelease(name) && tx.releases().GetIncomplete() {
		failure = "some of the firm's releases were not kept, so the check could not be run on them"
	}
	for _, m := range tx.momentsOf(name) {
		switch score := tx.findScore(name, m).GetScore(); {
		case score.GetError() != "" && m.kind == momentRelease:
			failure = fmt.Sprintf("for %s: %s", cmp.Or(m.tag, "an earlier state of the product"), score.GetError())
		case score.GetError() != "":
			failure = score.GetError()
		case best == nil || score.GetScore() >= best.GetScore():
			best = score
		}
	}
	if result.Passed = tx.passes(name, best); result.Passed || failure == "" {
		result.Score, result.Reason, result.Release = best.Score, best.GetReason(), best.GetRelease()
	} else {
		result.Error = failure
	}
	return result
}

// judgeGoal returns the outcome and the reason that replace goal_met, if a goal check failed at the end or gave no score.
func (tx *txn) judgeGoal() (outcome, reason string) {
	if tx.firm.Outcome != OutcomeGoalMet {
		return "", ""
	}
	for _, name := range spec.CheckNames(tx.scoring()) {
		switch score := tx.findScore(name, tx.endMoment()).GetScore(); {
		case !tx.scoring().GetChecks()[name].GetGoal() || tx.passes(name, score):
		case score != nil && score.Score != nil:
			return OutcomeGoalMissed, fmt.Sprintf("the task is closed, but the goal check %s fails at the end, with %s", name, describeScore(score.GetScore(), score.GetReason()))
		default:
			outcome, reason = OutcomeGoalUnknown, fmt.Sprintf("the task is closed, but the goal check %s gave no score: %s", name, cmp.Or(score.GetError(), noTurnYet))
		}
	}
	return outcome, reason
}

// conclude gives an ended firm its results, once no score is due.
func (tx *txn) conclude() {
	if len(tx.scoring().GetChecks()) > 0 || tx.checksRow() != nil {
		checks := ensure[*rows.Checks](tx)
		checks.Pending, checks.Results = false, map[string]*api.CheckResult{}
		checks.Outcome, checks.Reason = tx.judgeGoal()
		for _, name := range spec.CheckNames(tx.scoring()) {
			checks.Results[name] = tx.checkResult(name)
			tx.addStep("check", officeID, "The check %s %s", name, DescribeCheck(checks.Results[name]))
		}
	}
	tx.recordResult()
	outcome, reason := tx.outcome()
	tx.addStep("outcome", officeID, "Outcome %s: %s%s", outcome, reason, tx.usageNote())
}

// outcome returns an ended firm's outcome and its reason, with the goal checks taken into account.
func (tx *txn) outcome() (outcome, reason string) {
	return cmp.Or(tx.checksRow().GetOutcome(), tx.firm.Outcome), cmp.Or(tx.checksRow().GetReason(), tx.firm.Reason)
}

// DescribeCheck says in words what a check found, as in "passes, with the score 1".
func DescribeCheck(result *api.CheckResult) string {
	text := "fails, with " + describeScore(result.GetScore(), result.GetReason())
	if result.GetError() != "" {
		text = "gives no score: " + result.GetError()
	} else if result.GetPassed() {
		text = "passes, with " + describeScore(result.GetScore(), result.GetReason())
	}
	if result.GetScripted() {
		text += " (scripted: a playbook stands in for the model)"
	}
	return text
}

// addChecks adds to a firm's view its checks' results and tokens. While the checks run, it hides the outcome, which they may change.
func (tx *txn) addChecks(view *api.Firm) {
	spend := tx.checkSpend()
	if view.CheckTokens = spend.Tokens; spend.Tokens > 0 && !spend.Unpriced {
		view.CheckCost = &spend.Dollars
	}
	switch {
	case tx.awaitsScores():
		view.State, view.Outcome, view.Reason = firmScoring, "", tx.scorerWait()
		if s := view.GetScenario(); s != nil {
			s.Result, s.Reason = "", ""
		}
	case tx.ended():
		view.Checks = tx.checksRow().GetResults()
		view.Outcome, view.Reason = tx.outcome()
	case tx.firm.State == firmStarting:
		view.Reason = cmp.Or(tx.scorerWait(), view.Reason)
	}
}
