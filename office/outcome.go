package office

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// How a firm ends.
const (
	OutcomeGoalMet        = "goal_met"
	OutcomeBudgetSpent    = "budget_spent"
	OutcomeStalled        = "stalled"
	OutcomeTimedOut       = "timed_out"
	OutcomeCapped         = "capped"
	OutcomeProvider       = "provider_error"
	OutcomeInfrastructure = "infrastructure_error"
	OutcomeCancelled      = "cancelled"
)

// Tick lets time pass. NextTick says when one is needed.
type Tick struct{}

func (Tick) apply(*books) (Result, error) { return Result{}, nil }

// Cancel ends a firm, unless it has ended.
type Cancel struct{}

func (Cancel) apply(b *books) (Result, error) {
	if !b.ended() {
		b.end(OutcomeCancelled, "The Board cancelled the firm")
	}
	return Result{}, nil
}

// Ended reports whether a firm has its outcome.
func Ended(s State) bool { return read(s).ended() }

func (b *books) ended() bool { return b.firm.GetState() == firmEnded }

func (b *books) endedRefusal() error {
	return refuse("the firm has ended (%s), and nothing more can be done in it; end your turn", b.firm.Outcome)
}

func (b *books) endedForBoard() error {
	return refuse("%s has ended (%s); `holdco firm assign` gives it a new task, which brings it back", b.spec.GetName(), b.firm.Outcome)
}

// endAfterDebrief ends the firm, once an operative who is under contract has debriefed.
func (b *books) endAfterDebrief(outcome, reason string) {
	op := b.operative()
	if op != nil && underContract(op) {
		b.noteCutShort(op)
		b.addStep("contract", officeID, "%s's contract ends, as the firm is about to", op.Name).on("", op.Id)
		b.leave(op, contractEnded, "the firm is ending")
	}
	if op.GetStanding() == debriefing {
		b.firm.Closing, b.firm.Reason = outcome, reason
	} else {
		b.end(outcome, reason)
	}
}

func (b *books) end(outcome, reason string) {
	outcome, reason = b.blameHosts(b.blameProvider(outcome, reason))
	if op := b.operative(); op != nil && underContract(op) {
		b.noteCutShort(op)
	}
	b.stopClock()
	b.firm.HeldSince = nil
	b.dropCheckpoint()
	b.firm.State, b.firm.Outcome, b.firm.Reason, b.firm.EndedAt = firmEnded, outcome, reason, b.timestamp()
	b.firm.Closing, b.firm.PausedBy, b.firm.PauseReason, b.firm.BudgetRequest, b.firm.Unanswered = "", "", "", nil, nil
	for _, w := range b.workers() {
		b.writeOffAll(w)
	}
	if s := b.scenarioView(); s != nil {
		b.addStep("scenario", officeID, "The scenario %s ends as %s: %s", s.GetName(), s.GetResult(), s.GetReason())
	}
	b.addStep("outcome", officeID, "Outcome %s: %s%s", outcome, reason, b.usageNote())
}

// noteProgress notes that the firm got somewhere, which earns it another reminder before a stall.
// Mail alone doesn't, or a CEO could answer reminders for ever.
func (b *books) noteProgress() {
	b.firm.Reminded = false
	for _, w := range b.workers() {
		w.Chatter = 0
	}
}

// unmetGoals words the parts of the goal that are not met.
func (b *books) unmetGoals() []string {
	var parts []string
	if b.firm.BoardPack == "" {
		parts = append(parts, "task "+b.firm.Goal+" is not closed with a board pack")
	}
	if lacks := b.productionStatus().lacks; lacks != "" {
		parts = append(parts, lacks)
	}
	if over := b.spent() - b.firm.Approved; over > 0 {
		parts = append(parts, fmt.Sprintf("spend is %s tokens over the approved budget", tokens(over)))
	}
	return parts
}

// review follows every command with whatever the time and the new state call for.
func (b *books) review() {
	if b.ended() || b.firm.State == firmQueued {
		return
	}
	b.reviewHosts()
	for _, w := range b.workers() {
		b.expireGrants(w)
		b.reviewMoney(w)
		b.reviewQuestion(w)
		if b.hasPassed(w.Turn.GetRetryAt()) {
			w.Turn.RetryAt = nil
		}
	}
	b.reviewScenario()
	b.reviewCheckpoint()
	b.reviewOutcome()
}

func (b *books) reviewOutcome() {
	running := b.setClock()
	late := running && !b.now.Before(b.deadline())
	giveUp, hire := b.placementDeadline()
	if late && b.firm.Closing == "" && len(b.unmetGoals()) == 0 { // It has only been waiting for its bill.
		for _, w := range b.workers() {
			b.writeOffAll(w)
		}
	}
	switch {
	case b.firm.Closing != "" && (late || b.operative().Standing == left || b.capReached() != ""):
		if b.firm.Closing == OutcomeGoalMet {
			b.firm.Reason = b.goalReason()
		}
		b.end(b.firm.Closing, b.firm.Reason)
	case b.firm.Closing != "":
	// While a request is in flight, the total spend isn't known.
	case len(b.unmetGoals()) == 0 && !slices.ContainsFunc(b.workers(), hasRequestsInFlight) && !b.stepHeld():
		b.endAfterDebrief(OutcomeGoalMet, b.goalReason())
	case b.capReached() != "":
		b.end(OutcomeCapped, b.capReason())
	case hire != nil && !b.now.Before(giveUp):
		b.end(OutcomeInfrastructure, hire.Name+"'s sandbox has found no host: "+hire.Sandbox.Reason)
	case !running:
	case late:
		b.end(OutcomeTimedOut, "the time limit of "+formatDuration(spec.TimeLimit(b.spec))+" has passed")
	case b.busy():
		b.firm.IdleSince = nil
	case b.firm.IdleSince == nil:
		b.firm.IdleSince = b.timestamp()
	case b.now.Sub(b.firm.IdleSince.AsTime()) >= idleGrace:
		b.firm.IdleSince = nil
		if !b.wakeIdle() {
			b.handleStall()
		}
	}
}

func (b *books) goalReason() string {
	return fmt.Sprintf("the site is live, %s is delivered, and %s of %s tokens are spent", b.firm.BoardPack, tokens(b.spent()), tokens(b.firm.Approved))
}

func hasRequestsInFlight(w *rows.Worker) bool { return len(inFlight(w)) > 0 }

// busy reports whether anything will happen without a nudge. A request that its decider has read
// and left undecided will not.
func (b *books) busy() bool {
	return !b.sharedSandboxesUp() || b.productionStatus().busy || b.awaitsCheckpoint() || b.firm.Site.GetState() == siteUnchecked ||
		slices.ContainsFunc(b.workers(), func(w *rows.Worker) bool { return b.hasWork(w) || hasRequestsInFlight(w) })
}

// handleStall deals with a firm in which nobody has anything to do.
func (b *books) handleStall() {
	missing := strings.Join(b.unmetGoals(), "; ")
	switch {
	case b.ceo().BlockedByItself:
		b.endAfterDebrief(OutcomeStalled, "the CEO is stopped: "+b.ceo().Blocked)
	case b.ceo().BlockedUnexplained:
		b.endAfterDebrief(OutcomeInfrastructure, "the CEO is stopped: "+b.ceo().Blocked)
	case b.ceo().Blocked != "":
		b.endAfterDebrief(OutcomeProvider, "the CEO is stopped: "+b.ceo().Blocked)
	case b.spendable(b.ceo()) <= 0:
		b.endAfterDebrief(OutcomeBudgetSpent, fmt.Sprintf("nobody can work or get funding, with %s of %s tokens spent; approve more, or raise board.max_budget",
			tokens(b.spent()), tokens(b.firm.Approved)))
	case b.firm.Reminded || b.firm.Reminders >= maxReminders:
		b.endAfterDebrief(OutcomeStalled, "everyone is idle after a reminder, and "+missing)
	default:
		b.remind(missing)
	}
}

// NextTick returns when the firm next needs a Tick, or zero if it needs none.
func NextTick(s State) time.Time {
	b := read(s)
	if b.firm == nil || b.ended() || b.firm.State == firmQueued {
		return b.productionStatus().keptUntil
	}
	times := b.checkpointDeadline()
	if b.firm.ClockSince != nil {
		times = append(times, b.deadline())
	}
	if giveUp, hire := b.placementDeadline(); hire != nil {
		times = append(times, giveUp)
	}
	if since := b.firm.IdleSince; since != nil {
		times = append(times, since.AsTime().Add(idleGrace))
	}
	for _, w := range b.workers() {
		if at := w.Turn.GetRetryAt(); at != nil {
			times = append(times, at.AsTime())
		}
		if w.AwaySince != nil {
			continue
		}
		for _, g := range w.Grants {
			if g.ExpiresAt != nil && !b.grantsPaused() {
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
