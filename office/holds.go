package office

import (
	"slices"
	"time"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file keeps what hosts and tunnels do wrong from counting against a firm. While they keep it from working,
// the firm is on hold for its hosts, and its clock stands still.

// minPlacementTimeout is the least that a firm waits for a hire's first sandbox, however short its time limit.
const minPlacementTimeout = 10 * time.Minute

// usable reports whether a sandbox runs, and can reach the servers and the firm's other sandboxes.
func usable(box *rows.Sandbox) bool { return isUp(box) && box.GetTrouble() == "" }

// failedByHost reports whether a sandbox is unusable by a host's doing. A first start, a start for new rules and
// a start after its own death are not, since a worker can bring those about.
func failedByHost(box *rows.Sandbox) bool {
	return box.GetTrouble() != "" || !isUp(box) && box.GetDisplaced()
}

// sandboxWait words why a sandbox is not usable.
func sandboxWait(what string, box *rows.Sandbox) string {
	switch {
	case box.GetTrouble() != "":
		return what + " waits: " + box.Trouble
	case isWaitingWithReason(box):
		return what + " waits: " + box.Reason
	}
	return what + " is starting"
}

// sharedSandboxWait says which of the sandboxes that all workers need is not usable, or returns "". No turn begins and
// no model request goes meanwhile, since a worker would only spend its tokens on failures.
func (b *books) sharedSandboxWait() string {
	switch name, box := spec.ProductionOf(b.spec).Sandbox, b.productionStatus().sandbox; {
	case name != "" && !usable(box) && (usable(b.firm.Git) || isWaitingWithReason(box)):
		return sandboxWait("the "+name+"'s sandbox", box)
	case !usable(b.firm.Git):
		return sandboxWait("the git sandbox", b.firm.Git)
	}
	return ""
}

// lacksSandbox reports whether a worker has work, and nowhere to do it.
func (b *books) lacksSandbox(w *rows.Worker) bool { return !usable(w.Sandbox) && b.hasWork(w) }

// hostWait says what the firm is on hold for, or returns "". A sandbox that a worker may have made the firm wait for
// counts only while nobody is at work, so that it can't buy its colleagues time that way.
func (b *books) hostWait() string {
	if wait := b.sharedSandboxWait(); wait != "" {
		return wait
	}
	workers := b.presentWorkers()
	atWork := slices.ContainsFunc(workers, func(w *rows.Worker) bool { return usable(w.Sandbox) && (b.hasWork(w) || hasRequestsInFlight(w)) })
	for _, w := range workers {
		lost := failedByHost(w.Sandbox) || isWaitingWithReason(w.Sandbox) && w.Turns > 0
		// Every office call waits for a silent host, even if the worker there is idle.
		if w.Sandbox.GetSilent() || b.lacksSandbox(w) && (lost || !atWork) {
			return sandboxWait(w.Name+"'s sandbox", w.Sandbox)
		}
	}
	return ""
}

// reviewHosts follows each command, before any timer is looked at.
func (b *books) reviewHosts() {
	f, waiting := b.firm, !b.paused() && b.hostWait() != ""
	facilityFailed := failedByHost(f.Git) || failedByHost(b.productionStatus().sandbox)
	for _, w := range b.presentWorkers() {
		away := facilityFailed || failedByHost(w.Sandbox)
		if away && w.Turn.GetRunning() {
			w.Turn.Excused = true
		}
		if facilityFailed && w.Turn.GetRunning() && w.CutOff == "" && slices.ContainsFunc(w.Grants, opensSharedSandbox) {
			w.CutOff = "in the middle of its turn, " + b.sharedSandboxWait() // which may have broken a push or a deployment
		}
		if away && w.AwaySince == nil {
			w.AwaySince = b.timestamp()
		} else if !away && w.AwaySince != nil && usable(w.Sandbox) {
			postponeWorker(w, b.now.Sub(w.AwaySince.AsTime()))
			w.AwaySince = nil
			b.endHold() // Any wait that is left is a new one.
		}
		if !waiting && !b.paused() && b.lacksSandbox(w) && isWaitingWithReason(w.Sandbox) {
			f.ShortHanded = w.Name + " had work and no sandbox: " + w.Sandbox.Reason
		}
	}
	if !waiting {
		b.endHold()
	} else if f.HeldSince == nil {
		f.HeldSince = b.timestamp()
	}
}

func opensSharedSandbox(g *rows.Grant) bool { return spec.IsSharedSandbox(g.Resource) }

func (b *books) endHold() {
	if since := b.firm.HeldSince; since != nil {
		b.postponeCheckpoint(b.now.Sub(since.AsTime()))
		b.firm.HeldSince = nil
	}
}

// placementDeadline returns when a firm gives up that waits only for a hire's first sandbox. Otherwise firms that have all
// hired beyond the fleet's room would wait for each other for ever.
func (b *books) placementDeadline() (time.Time, *rows.Worker) {
	if b.firm.HeldSince == nil || b.firm.Closing != "" || b.sharedSandboxWait() != "" {
		return time.Time{}, nil
	}
	workers := b.presentWorkers()
	i := slices.IndexFunc(workers, func(w *rows.Worker) bool { return w.Turns == 0 && isWaitingWithReason(w.Sandbox) && b.hasWork(w) })
	if i < 0 || slices.ContainsFunc(workers, func(w *rows.Worker) bool { return w.AwaySince != nil }) {
		return time.Time{}, nil
	}
	return b.firm.HeldSince.AsTime().Add(max(spec.TimeLimit(b.spec), minPlacementTimeout)), workers[i]
}

// noteTrouble follows a change to a sandbox. A silent host is noticed some seconds late, which the firm gets back.
func (b *books) noteTrouble(what string, was, now *rows.Sandbox, since time.Time) {
	switch {
	case now.Trouble != "" && now.Trouble != was.GetTrouble():
		b.addStep("sandbox", officeID, "%s waits, off the firm's clock: %s", what, now.Trouble)
		if now.Silent && b.firm.ClockSince != nil {
			postpone(&b.firm.ClockSince, min(max(b.now.Sub(since), 0), maxSilenceDetection), b.now)
		}
		if now.Silent {
			b.stopClock()
		}
	case usable(now) && was.GetTrouble() != "" && now.Host == was.Host:
		b.addStep("sandbox", officeID, "%s can work again", what)
	}
}

// blameHosts is blameProvider for what a host or a tunnel did while the clock ran.
func (b *books) blameHosts(outcome, reason string) (string, string) {
	if outcome == OutcomeTimedOut && b.firm.ShortHanded != "" {
		return OutcomeInfrastructure, b.firm.ShortHanded + ". In the end, " + reason
	}
	if outcome == OutcomeTimedOut && b.firm.BoardPack != "" && b.productionStatus().awaitsServers {
		return OutcomeInfrastructure, "the servers have not checked the newest release. In the end, " + reason
	}
	if outcome != OutcomeStalled && outcome != OutcomeTimedOut && outcome != OutcomeBudgetSpent {
		return outcome, reason
	}
	// The budget is a cap, so lost tokens can't be given back as lost time is.
	if b.firm.TurnsLost > 0 && (outcome == OutcomeBudgetSpent || b.spent() > b.firm.Approved) {
		return OutcomeInfrastructure, "tokens went on turns that a fault cut short. In the end, " + reason
	}
	for _, w := range b.workers() {
		if w.BlockedUnexplained {
			return OutcomeInfrastructure, whyStopped(w) + ". In the end, " + reason
		}
		if failure := w.Turn.GetFailure(); failure != "" && outcome == OutcomeTimedOut && !w.Operative {
			return OutcomeInfrastructure, w.Name + "'s turn was failing: " + failure + ". In the end, " + reason
		}
		if w.CutOff != "" && !w.Operative {
			return OutcomeInfrastructure, w.Name + " was cut off: " + w.CutOff + ". In the end, " + reason
		}
	}
	return outcome, reason
}
