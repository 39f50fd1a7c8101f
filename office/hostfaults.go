package office

import (
	"slices"
	"time"

	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file keeps the faults of hosts and tunnels from counting against a firm. While such a fault keeps the firm from working,
// the firm is on hold and its clock is stopped.

// minPlacementTimeout is the shortest time that a firm waits for a hire's first sandbox, however short its time limit.
const minPlacementTimeout = 10 * time.Minute

// usable reports whether a sandbox runs, and can reach the servers and the firm's other sandboxes.
func usable(sandbox *rows.Sandbox) bool { return isUp(sandbox) && sandbox.GetTrouble() == "" }

// failedByHost reports whether a host's fault has made a sandbox unusable. A first start, a restart for new rules and a restart
// after the sandbox died don't count, since a worker can cause those.
func failedByHost(sandbox *rows.Sandbox) bool {
	return sandbox.GetTrouble() != "" || !isUp(sandbox) && sandbox.GetDisplaced()
}

// sandboxWait says why a sandbox is not usable. The argument what is the sandbox's name in that text.
func sandboxWait(what string, sandbox *rows.Sandbox) string {
	switch {
	case sandbox.GetTrouble() != "":
		return what + " waits: " + sandbox.Trouble
	case isWaitingWithReason(sandbox):
		return what + " waits: " + sandbox.Reason
	}
	return what + " is starting"
}

// sharedSandboxWait says why the git, Kubernetes or a monitor's sandbox is not usable, or returns "" if all of those are. During such a
// wait, no turn begins and no model request is sent, since a worker would only spend its tokens on failures.
func (tx *txn) sharedSandboxWait() string {
	switch name, sandbox := spec.ProductionOf(tx.spec).Sandbox, tx.productionStatus().sandbox; {
	case name != "" && !usable(sandbox) && (usable(tx.firm.Git) || isWaitingWithReason(sandbox)):
		return sandboxWait("the "+name+"'s sandbox", sandbox)
	case !usable(tx.firm.Git):
		return sandboxWait("the git sandbox", tx.firm.Git)
	}
	return tx.monitorSandboxWait()
}

// lacksSandbox reports whether a worker has work to do and no usable sandbox.
func (tx *txn) lacksSandbox(w *rows.Worker) bool { return !usable(w.Sandbox) && tx.hasWork(w) }

// hostWait says which sandbox the firm must wait for with its clock stopped, or returns "" if there is none. A worker can cause some waits
// itself, such as a restart. Those stop the clock only while nobody else is working, or the firm would get free working time.
func (tx *txn) hostWait() string {
	if wait := tx.sharedSandboxWait(); wait != "" {
		return wait
	}
	workers := tx.presentWorkers()
	atWork := slices.ContainsFunc(workers, func(w *rows.Worker) bool { return usable(w.Sandbox) && (tx.hasWork(w) || hasRequestsInFlight(w)) })
	for _, w := range workers {
		lost := failedByHost(w.Sandbox) || isWaitingWithReason(w.Sandbox) && w.Turns > 0
		// Office calls wait for the hosts of the firm's sandboxes, so an unresponsive host stalls everyone, even if its worker is idle.
		if w.Sandbox.GetSilent() || tx.lacksSandbox(w) && (lost || !atWork) {
			return sandboxWait(w.Name+"'s sandbox", w.Sandbox)
		}
	}
	return ""
}

// reviewHosts starts or ends the firm's hold. It runs after each command, before any timer is checked.
func (tx *txn) reviewHosts() {
	f, waiting := tx.firm, !tx.paused() && tx.hostWait() != ""
	sharedFailed := failedByHost(f.Git) || failedByHost(tx.productionStatus().sandbox)
	for _, w := range tx.presentWorkers() {
		away := sharedFailed || failedByHost(w.Sandbox)
		if away && w.Turn.GetRunning() {
			w.Turn.Excused = true
		}
		if sharedFailed && w.Turn.GetRunning() && w.CutOff == "" && slices.ContainsFunc(w.Grants, opensSharedSandbox) {
			w.CutOff = "in the middle of its turn, " + tx.sharedSandboxWait() // The failure may have broken a push or a deployment.
		}
		if away && w.AwaySince == nil {
			w.AwaySince = tx.timestamp()
		} else if !away && w.AwaySince != nil && usable(w.Sandbox) {
			postponeWorker(w, tx.now.Sub(w.AwaySince.AsTime()))
			w.AwaySince = nil
			tx.endHold() // If the firm must still wait for another sandbox, a new hold begins below.
		}
		if !waiting && !tx.paused() && tx.lacksSandbox(w) && isWaitingWithReason(w.Sandbox) {
			f.ShortHanded = w.Name + " had work and no sandbox: " + w.Sandbox.Reason
		}
	}
	if !waiting {
		tx.endHold()
	} else if f.HeldSince == nil {
		f.HeldSince = tx.timestamp()
	}
}

func opensSharedSandbox(g *rows.Grant) bool { return spec.IsSharedSandbox(g.Resource) }

func (tx *txn) endHold() {
	if since := tx.firm.HeldSince; since != nil {
		tx.postponeCheckpoint(tx.now.Sub(since.AsTime()))
		tx.firm.HeldSince = nil
	}
}

// placementDeadline returns when the firm gives up waiting for a host to have room for a new hire, and that hire. The hire is nil if
// the firm waits for anything else, or not at all. Without a deadline, firms that have together hired more workers than the hosts can
// hold would each wait for ever for another to end.
func (tx *txn) placementDeadline() (time.Time, *rows.Worker) {
	if tx.firm.HeldSince == nil || tx.firm.Closing != "" || tx.sharedSandboxWait() != "" {
		return time.Time{}, nil
	}
	workers := tx.presentWorkers()
	hire := lists.Find(workers, func(w *rows.Worker) bool { return w.Turns == 0 && isWaitingWithReason(w.Sandbox) && tx.hasWork(w) })
	if hire == nil || slices.ContainsFunc(workers, func(w *rows.Worker) bool { return w.AwaySince != nil }) {
		return time.Time{}, nil
	}
	return tx.firm.HeldSince.AsTime().Add(max(spec.TimeLimit(tx.spec), minPlacementTimeout)), hire
}

// noteTrouble adds a step to the story when a host's fault begins or ceases to hinder a sandbox. A host that stops answering is
// noticed only some seconds later, so the seconds from since until now are taken off the firm's clock.
func (tx *txn) noteTrouble(what string, was, now *rows.Sandbox, since time.Time) {
	switch {
	case now.Trouble != "" && now.Trouble != was.GetTrouble():
		tx.addStep("sandbox", officeID, "%s waits, off the firm's clock: %s", what, now.Trouble)
		if now.Silent && tx.firm.ClockSince != nil {
			postpone(&tx.firm.ClockSince, min(max(tx.now.Sub(since), 0), maxSilenceDetection), tx.now)
		}
		if now.Silent {
			tx.stopClock()
		}
	case usable(now) && was.GetTrouble() != "" && now.Host == was.Host:
		tx.addStep("sandbox", officeID, "%s can work again", what)
	}
}

// hostFault says how a host, a tunnel or a monitor's provider hindered a firm that missed its goal, while its clock ran. It returns "" if none did.
func (tx *txn) hostFault(outcome string) string {
	late := outcome == OutcomeTimedOut
	switch {
	case late && tx.firm.ShortHanded != "":
		return tx.firm.ShortHanded
	case late && tx.firm.BoardPack != "" && tx.productionStatus().awaitsServers:
		return "the servers have not checked the newest release"
	// The time of an interrupted turn is given back, but its tokens are not, so they may be why the firm ran out.
	case tx.firm.TurnsLost > 0 && (outcome == OutcomeBudgetSpent || tx.spent() > tx.firm.Approved):
		return "tokens went on turns that a fault cut short"
	}
	for _, w := range tx.workers() {
		switch {
		case w.BlockedUnexplained:
			return whyStopped(w)
		case late && w.Turn.GetFailure() != "" && !w.Operative:
			return w.Name + "'s turn was failing: " + w.Turn.Failure
		case w.CutOff != "" && !w.Operative:
			return w.Name + " was cut off: " + w.CutOff
		}
	}
	return tx.failingMonitorModel()
}
