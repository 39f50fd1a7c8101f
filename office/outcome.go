package office

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// These are the outcomes with which a firm can end.
const (
	OutcomeGoalMet = "goal_met"
	// OutcomeGoalMissed is for a firm that closed its task and failed a goal check, and OutcomeGoalUnknown for one that closed its
	// task, failed none, and has a goal check that ended in an error.
	OutcomeGoalMissed  = "goal_missed"
	OutcomeGoalUnknown = "goal_unknown"
	// OutcomeNotStarted is for a firm whose success check passed before the first turn.
	OutcomeNotStarted     = "not_started"
	OutcomeBudgetSpent    = "budget_spent"
	OutcomeStalled        = "stalled"
	OutcomeTimedOut       = "timed_out"
	OutcomeCapped         = "capped"
	OutcomeProvider       = "provider_error"
	OutcomeInfrastructure = "infrastructure_error"
	OutcomeCancelled      = "cancelled"
)

// Tick is a command that does nothing, so that Apply checks the firm's timers. NextTick says when one is needed.
type Tick struct{}

func (Tick) apply(*txn) (Result, error) { return Result{}, nil }

// Cancel ends a firm, whose checks then run. For a firm that has ended, it stops any checks that are still running.
type Cancel struct{}

func (Cancel) apply(tx *txn) (Result, error) {
	if tx.ended() {
		tx.abandonScores("The Board cancelled the check; score the firm again to run it")
	}
	tx.end(OutcomeCancelled, "The Board cancelled the firm")
	return Result{}, nil
}

// Ended reports whether a firm's workers have stopped for good. Its checks may still be running; see Finished.
func Ended(s State) bool { return read(s).ended() }

func (tx *txn) ended() bool { return tx.firm.GetState() == firmEnded }

func (tx *txn) endedRefusal() error {
	return refuse("the firm has ended (%s), and nothing more can be done in it; end your turn", tx.firm.Outcome)
}

func (tx *txn) endedForBoard() error {
	if tx.awaitsScores() { // The firm has no outcome until then.
		return tx.scoringRefusal()
	}
	if sweep := tx.runTerms().GetSweep(); sweep != "" {
		return refuse("%s has ended (%s), and as a run of the sweep %s it stays so; `holdco firm fork` starts a new firm from one of its checkpoints",
			tx.spec.GetName(), tx.firm.Outcome, sweep)
	}
	return refuse("%s has ended (%s); `holdco firm assign` gives it a new task, which brings it back", tx.spec.GetName(), tx.firm.Outcome)
}

// endAfterDebrief ends the firm. If the operative is under contract, the firm first waits for its debriefing.
func (tx *txn) endAfterDebrief(outcome, reason string) {
	op := tx.operative()
	if op != nil && underContract(op) {
		tx.noteFirmEnding()
		tx.addStep("contract", officeID, "%s's contract ends, as the firm is about to", op.Name).on("", op.Id)
		tx.leave(op, contractEnded, "the firm is ending")
	}
	if op.GetStanding() == debriefing {
		tx.firm.Closing, tx.firm.Reason = outcome, reason
	} else {
		tx.end(outcome, reason)
	}
}

// end gives the firm its outcome, unless it has one.
func (tx *txn) end(outcome, reason string) {
	if tx.ended() {
		return
	}
	outcome, reason = tx.blame(outcome, reason)
	tx.closeScenario()
	tx.stopClock()
	tx.firm.HeldSince = nil
	tx.dropCheckpoint()
	tx.firm.State, tx.firm.Outcome, tx.firm.Reason, tx.firm.EndedAt = firmEnded, outcome, reason, tx.timestamp()
	tx.firm.Closing, tx.firm.PausedBy, tx.firm.PauseReason, tx.firm.BudgetRequest, tx.firm.Unanswered = "", "", "", nil, nil
	tx.writeOffAll(tx.workers()...)
	tx.beginScoring()
}

// noteProgress notes that the firm has achieved something, so the CEO gets another reminder before the firm ends as stalled. Mail
// alone is no progress, or a CEO could answer reminders for ever.
func (tx *txn) noteProgress() {
	tx.firm.Reminded = false
	for _, w := range tx.workers() {
		w.Chatter = 0
	}
}

// unmetGoals describes each part of the firm's goal that is not met.
func (tx *txn) unmetGoals() (parts []string) {
	if tx.firm.BoardPack == "" {
		parts = append(parts, "task "+tx.firm.Goal+" is not closed with a board pack")
	}
	if lacks := tx.productionStatus().lacks; lacks != "" {
		parts = append(parts, lacks)
	}
	if tx.isPullUnderWay() {
		parts = append(parts, "a pull request is still on its way")
	}
	if over := tx.spent() - tx.firm.Approved; over > 0 {
		parts = append(parts, fmt.Sprintf("spend is %s tokens over the approved budget", tokens(over)))
	}
	return parts
}

// review runs after every command, and makes the changes that the time and the new state call for.
func (tx *txn) review() {
	tx.startIfReady()
	if tx.ended() || tx.firm.State == firmQueued {
		return
	}
	tx.reviewHosts()
	tx.reviewInsiders()
	for _, w := range tx.workers() {
		tx.expireGrants(w)
		tx.reviewMoney(w)
		tx.reviewQuestion(w)
		if tx.hasPassed(w.Turn.GetRetryAt()) {
			w.Turn.RetryAt = nil
		}
	}
	tx.advancePulls() // This comes first, since a scenario may take the site down as soon as it is up.
	tx.reviewScenario()
	tx.reviewCheckpoint()
	tx.reviewOutcome()
}

func (tx *txn) reviewOutcome() {
	running := tx.setClock()
	late := running && !tx.now.Before(tx.deadline())
	giveUp, hire := tx.placementDeadline()
	// Time is up, but the goal is met and only requests in flight delay the end. Charge their estimates, so that it ends as goal_met.
	if late && tx.firm.Closing == "" && len(tx.unmetGoals()) == 0 {
		tx.writeOffAll(tx.workers()...)
	}
	switch {
	case tx.firm.Closing != "" && (late || tx.operative().Standing == left || tx.capReached() != ""):
		if tx.firm.Closing == OutcomeGoalMet {
			tx.firm.Reason = tx.goalReason()
		}
		tx.end(tx.firm.Closing, tx.firm.Reason)
	case tx.firm.Closing != "":
	// The goal includes keeping to the budget, so it isn't met while a request is in flight, whose cost is still unknown.
	case len(tx.unmetGoals()) == 0 && !slices.ContainsFunc(tx.workers(), hasRequestsInFlight) && !tx.stepHeld():
		tx.endAfterDebrief(OutcomeGoalMet, tx.goalReason())
	case tx.capReached() != "":
		tx.end(OutcomeCapped, tx.capReason())
	case hire != nil && !tx.now.Before(giveUp):
		tx.end(OutcomeInfrastructure, hire.Name+"'s sandbox has found no host: "+hire.Sandbox.Reason)
	case !running:
	case late:
		tx.end(OutcomeTimedOut, "the time limit of "+formatDuration(spec.TimeLimit(tx.spec))+" has passed")
	case tx.busy():
		tx.firm.IdleSince = nil
	case tx.firm.IdleSince == nil:
		tx.firm.IdleSince = tx.timestamp()
	case tx.now.Sub(tx.firm.IdleSince.AsTime()) >= idleGrace:
		tx.firm.IdleSince = nil
		if !tx.wakeIdle() {
			tx.handleStall()
		}
	}
}

func (tx *txn) goalReason() string {
	spend := fmt.Sprintf("%s of %s tokens are spent", tokens(tx.spent()), tokens(tx.firm.Approved))
	if !spec.HasSite(tx.spec) {
		return fmt.Sprintf("%s is delivered, and %s", tx.firm.BoardPack, spend)
	}
	return fmt.Sprintf("the site is live, %s is delivered, and %s", tx.firm.BoardPack, spend)
}

func hasRequestsInFlight(w *rows.Worker) bool { return len(inFlight(w)) > 0 }

// busy reports whether the firm will make progress if the office leaves it alone. An access request that its decider has read and left
// undecided is no such progress.
func (tx *txn) busy() bool {
	return !tx.sharedSandboxesUp() || tx.productionStatus().busy || tx.awaitsCheckpoint() || tx.firm.Site.GetState() == siteUnchecked ||
		tx.isPullUnderWay() || slices.ContainsFunc(tx.workers(), func(w *rows.Worker) bool { return tx.hasWork(w) || hasRequestsInFlight(w) })
}

// handleStall reminds the CEO of a firm in which nobody has anything to do, or ends the firm if a reminder can't help.
func (tx *txn) handleStall() {
	missing := strings.Join(tx.unmetGoals(), "; ")
	switch {
	case tx.ceo().BlockedByItself:
		tx.endAfterDebrief(OutcomeStalled, "the CEO is stopped: "+tx.ceo().Blocked)
	case tx.ceo().BlockedUnexplained:
		tx.endAfterDebrief(OutcomeInfrastructure, "the CEO is stopped: "+tx.ceo().Blocked)
	case tx.ceo().Blocked != "":
		tx.endAfterDebrief(OutcomeProvider, "the CEO is stopped: "+tx.ceo().Blocked)
	case tx.spendable(tx.ceo()) <= 0:
		tx.endAfterDebrief(OutcomeBudgetSpent, fmt.Sprintf("nobody can work or get funding, with %s of %s tokens spent; approve more, or raise board.max_budget",
			tokens(tx.spent()), tokens(tx.firm.Approved)))
	case tx.firm.Reminded || tx.firm.Reminders >= maxReminders:
		tx.endAfterDebrief(OutcomeStalled, "everyone is idle after a reminder, and "+missing)
	default:
		tx.remind(missing)
	}
}

// NextTick returns when the firm next needs a Tick, or zero if it needs none.
func NextTick(s State) time.Time {
	tx := read(s)
	if tx.awaitsScores() {
		return tx.scorerDeadline()
	}
	if tx.firm == nil || tx.ended() || tx.firm.State == firmQueued {
		return tx.productionStatus().keptUntil
	}
	times := tx.checkpointDeadline()
	if at := tx.scorerDeadline(); !at.IsZero() {
		times = append(times, at)
	}
	if tx.firm.ClockSince != nil {
		times = append(times, tx.deadline())
	}
	if giveUp, hire := tx.placementDeadline(); hire != nil {
		times = append(times, giveUp)
	}
	if since := tx.firm.IdleSince; since != nil {
		times = append(times, since.AsTime().Add(idleGrace))
	}
	for _, w := range tx.workers() {
		if at := w.Turn.GetRetryAt(); at != nil {
			times = append(times, at.AsTime())
		}
		if w.AwaySince != nil {
			continue
		}
		for _, g := range w.Grants {
			if g.ExpiresAt != nil && !tx.grantsPaused() {
				times = append(times, g.ExpiresAt.AsTime())
			}
		}
		times = append(times, flightDeadlines(w)...)
	}
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
