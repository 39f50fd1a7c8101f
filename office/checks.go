package office

import (
	"slices"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

func (b *books) beginCheck(w *rows.Worker) {
	w.Standing, w.CheckingSince = checking, b.timestamp()
	b.holdCheck(w)
	b.routeCheck(w)
}

// routeCheck passes a background check to whoever decides it now, unless one of them has it.
func (b *books) routeCheck(w *rows.Worker) {
	officers := b.officers()
	switch {
	case b.isHeldForCheckpoint(checkPrefix + w.Id):
	case len(officers) == 0 && !b.humanBoard() && w.Role == spec.Officer:
		b.clearWorker(boardID, w)
	case len(officers) == 0:
		w.Checkers = []string{boardID}
	case !overlap(officers, w.Checkers):
		w.Checkers = officers
		b.notify(officers, "Background check: "+w.Id,
			"%s has hired %s%s, who can't start until an officer decides. Call decide_check with worker %s.",
			b.label(w.Manager), b.label(w.Id), contractNote(w), w.Id)
	}
}

// reroute follows a change of officers or of the CEO.
func (b *books) reroute() {
	for _, w := range b.workers() {
		if w.Standing == checking {
			b.routeCheck(w)
		}
	}
	for _, r := range currentRows[*rows.Request](b) {
		if r.State == pending {
			b.routeRequest(rowByID[*rows.Request](b, "R", r.Id))
		}
	}
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(id string) bool { return slices.Contains(b, id) })
}

type checkArgs struct {
	Worker   string `json:"worker" max:"100"`
	Decision string `json:"decision" enum:"clear,reject"`
	Reason   string `json:"reason,omitempty" max:"1000" jsonschema:"Needed to reject"`
}

func decideCheck(c call, a checkArgs) (string, error) {
	if c.caller.Role != spec.Officer {
		return "", refuse("only a security officer decides a background check; mail one")
	}
	w, err := c.colleague(a.Worker)
	if err != nil {
		return "", err
	}
	return c.decideCheck(c.caller.Id, w, a.Decision == "clear", a.Reason)
}

func (b *books) decideCheck(by string, w *rows.Worker, pass bool, reason string) (string, error) {
	switch {
	case w.Standing == candidate:
		return "", refuse("%s has not accepted an offer; you get mail when there is a check to decide", w.Name)
	case b.isHeldForCheckpoint(checkPrefix + w.Id):
		return "", refuse("%s's check has yet to reach you; end your turn, and it comes by mail", w.Name)
	case w.Standing != checking:
		return "", refuse("%s has been cleared already; there is nothing to decide", w.Name)
	case pass:
		lacksWork := w.Contract == nil && w.Role != spec.Officer && len(b.openTasks(w.Id)) == 0
		b.notifyWorker(w.Manager, lacksWork, "Cleared: "+w.Id, "%s has cleared %s, who starts on any work that you have given.", b.label(by), b.label(w.Id))
		b.clearWorker(by, w)
		return w.Name + " is cleared and can start.", nil
	case reason == "":
		return "", refuse("a rejection needs a reason, which the hirer will read; add one")
	}
	b.addStep("check", by, "%s rejects %s in the background check: %s", b.name(by), w.Name, reason).on("", w.Id)
	b.notify([]string{w.Manager}, "Rejected: "+w.Id, "%s has rejected %s, saying %q. Their budget and open tasks are yours again.",
		b.label(by), b.label(w.Id), reason)
	b.leave(w, contractEnded, "rejected in the background check")
	return w.Name + " is rejected, and has left.", nil
}

func (b *books) clearWorker(by string, w *rows.Worker) {
	w.Standing, w.Checkers, w.CheckingSince = cleared, nil, nil
	b.noteProgress()
	line := b.addStep("check", by, "%s clears %s's background check", b.name(by), w.Name).on("", w.Id)
	if w.Contract != nil {
		b.beginContract(w)
	}
	b.noteTargetHeld(w, line)
	if w.Role == spec.Officer {
		b.reroute()
	}
}
