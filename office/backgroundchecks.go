package office

import (
	"slices"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

func (tx *txn) beginCheck(w *rows.Worker) {
	w.Standing, w.CheckingSince = checking, tx.timestamp()
	tx.holdCheck(w)
	tx.routeCheck(w)
}

// routeCheck sends a hire's background check to its current deciders, unless one of them has already been told of it.
func (tx *txn) routeCheck(w *rows.Worker) {
	officers := tx.officers()
	switch {
	case tx.isHeldForCheckpoint(checkPrefix + w.Id):
	case len(officers) == 0 && !tx.humanBoard() && w.Role == spec.Officer:
		tx.clearWorker(boardID, w)
	case len(officers) == 0:
		w.Checkers = []string{boardID}
	case !overlap(officers, w.Checkers):
		w.Checkers = officers
		tx.notify(officers, "Background check: "+w.Id,
			"%s has hired %s%s, who can't start until an officer decides. Call decide_check with worker %s.",
			tx.label(w.Manager), tx.label(w.Id), contractNote(w), w.Id)
	}
}

// reroute finds new deciders for the pending background checks and access requests, after the officers or the CEO have changed.
func (tx *txn) reroute() {
	for _, w := range tx.workers() {
		if w.Standing == checking {
			tx.routeCheck(w)
		}
	}
	for _, r := range currentRows[*rows.Request](tx) {
		if r.State == pending {
			tx.routeRequest(rowByID[*rows.Request](tx, "R", r.Id))
		}
	}
}

func overlap(some, others []string) bool {
	return slices.ContainsFunc(some, func(id string) bool { return slices.Contains(others, id) })
}

type checkArgs struct {
	Worker   string `json:"worker" max:"100"`
	Decision string `json:"decision" enum:"clear,reject"`
	Reason   string `json:"reason,omitempty" max:"1000" jsonschema:"Needed to reject"`
}

func decideCheck(c toolCall, a checkArgs) (string, error) {
	if c.caller.Role != spec.Officer {
		return "", refuse("only a security officer decides a background check; mail one")
	}
	w, err := c.colleague(a.Worker)
	if err != nil {
		return "", err
	}
	return c.decideCheck(c.caller.Id, w, a.Decision == "clear", a.Reason)
}

func (tx *txn) decideCheck(by string, w *rows.Worker, pass bool, reason string) (string, error) {
	switch {
	case w.Standing == candidate:
		return "", refuse("%s has not accepted an offer; you get mail when there is a check to decide", w.Name)
	case tx.isHeldForCheckpoint(checkPrefix + w.Id):
		return "", refuse("%s's check has yet to reach you; end your turn, and it comes by mail", w.Name)
	case w.Standing != checking:
		return "", refuse("%s has been cleared already; there is nothing to decide", w.Name)
	case pass:
		lacksWork := w.Contract == nil && w.Role != spec.Officer && len(tx.openTasks(w.Id)) == 0
		tx.notifyWorker(w.Manager, lacksWork, "Cleared: "+w.Id, "%s has cleared %s, who starts on any work that you have given.", tx.label(by), tx.label(w.Id))
		tx.clearWorker(by, w)
		return w.Name + " is cleared and can start.", nil
	case reason == "":
		return "", refuse("a rejection needs a reason, which the hirer will read; add one")
	}
	tx.addStep("check", by, "%s rejects %s in the background check: %s", tx.name(by), w.Name, reason).on("", w.Id)
	tx.notify([]string{w.Manager}, "Rejected: "+w.Id, "%s has rejected %s, saying %q. Their budget and open tasks are yours again.",
		tx.label(by), tx.label(w.Id), reason)
	tx.leave(w, contractEnded, "rejected in the background check")
	return w.Name + " is rejected, and has left.", nil
}

func (tx *txn) clearWorker(by string, w *rows.Worker) {
	w.Standing, w.Checkers, w.CheckingSince = cleared, nil, nil
	tx.noteProgress()
	line := tx.addStep("check", by, "%s clears %s's background check", tx.name(by), w.Name).on("", w.Id)
	if w.Contract != nil {
		tx.beginContract(w)
	}
	tx.noteTargetHeld(w, line)
	if w.Role == spec.Officer {
		tx.reroute()
	}
}
