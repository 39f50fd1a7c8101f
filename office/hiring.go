package office

import (
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file hires employees, and handles the background check that every employee and contractor must pass before starting.

type hireArgs struct {
	Name   string `json:"name" max:"100" jsonschema:"A person's name, new to the firm"`
	Role   string `json:"role" max:"100"`
	Budget int64  `json:"budget" jsonschema:"Tokens, out of your own"`
}

func hire(c toolCall, a hireArgs) (string, error) {
	a.Role = c.resolveRoleName(a.Role)
	if c.isBoardsCandidate(a.Name) {
		return "", refuse("%s is the outside contractor whom The Board has named; call offer_contract", a.Name)
	}
	if err := c.mayHire(a.Name, a.Role); err != nil {
		return "", err
	}
	w := c.addWorker(a.Name, a.Role, c.caller.Id)
	if err := c.transfer(c.caller, w, a.Budget); err != nil {
		return "", err
	}
	c.noteProgress()
	c.addStep("hire", c.caller.Id, "%s hires %s as %s, with %s tokens", c.caller.Name, w.Name, w.Role, tokens(a.Budget)).on("", w.Id)
	hired := fmt.Sprintf("Hired %s as %s, with id %s.", w.Name, w.Role, w.Id)
	c.beginCheck(w)
	switch {
	case w.Standing == cleared:
		return hired + " The Board has cleared them, so you can hire the rest of the team.", nil
	case len(c.officers()) == 0:
		return hired + " They start once The Board or an officer has cleared them. You can go on hiring and assigning.", nil
	}
	return hired + " They start once security has cleared them. You can assign their work now; it will wait for them.", nil
}

// mayHire applies the rules that hold for hiring an employee and for offering a contract alike.
func (tx *txn) mayHire(name, role string) error {
	if err := tx.mayHireAs(role); err != nil {
		return err
	}
	if len(tx.workers()) > spec.MaxHires {
		return refuse("the firm has reached its limit of %d hires and offers; give the work to someone who is here", spec.MaxHires)
	}
	return tx.mayName(name)
}

func (tx *txn) mayHireAs(role string) error {
	if roles := spec.HireableRoles(tx.spec); !slices.Contains(roles, role) {
		return refuse("%q is not a role that you can hire; choose from: %s", role, strings.Join(roles, ", "))
	}
	isOfficer := func(w *rows.Worker) bool { return w.Role == spec.Officer && w.Standing != candidate }
	if role != spec.Officer && !slices.ContainsFunc(tx.presentWorkers(), isOfficer) {
		rule := "the charter makes a security officer the first hire"
		if tx.spec.Handbook != nil {
			rule = "a security officer must be the first hire"
		}
		return refuse("%s; hire a %s, then this %s", rule, spec.Officer, role)
	}
	return nil
}

func (tx *txn) mayName(name string) error {
	if problem := spec.NameProblem(tx.spec, name); problem != "" {
		return refuse("%s", problem)
	}
	id := tx.newID(name)
	for _, w := range tx.workers() {
		if w.Id == id || strings.EqualFold(w.Name, name) {
			return refuse("a name is used once in a firm, and %s has had this one; choose another", tx.label(w.Id))
		}
	}
	if tx.isCandidateName(name) && !tx.isBoardsCandidate(name) {
		return refuse("nobody of that name is to be had; choose another")
	}
	return nil
}

func (tx *txn) beginCheck(w *rows.Worker) {
	w.Standing, w.CheckingSince = checking, tx.timestamp()
	// A background check may have to wait for a checkpoint, which comes only after the current turn. The first officer's check never
	// waits under the auto Board, which clears it at once so that the CEO can hire the rest of the team in the same turn.
	if len(tx.officers()) > 0 || tx.humanBoard() {
		tx.holdForCheckpoint(checkPrefix+w.Id, w.Name+"'s background check", "check")
	}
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
			tx.label(w.Manager), tx.label(w.Id), tx.contractNote(w, officers...), w.Id)
	}
}

// reroute finds new deciders for the pending background checks and access requests, after the officers or the CEO have changed.
func (tx *txn) reroute() {
	for _, w := range tx.workers() {
		if w.Standing == checking {
			tx.routeCheck(w)
		}
	}
	for _, r := range tx.pendingRequests() {
		tx.routeRequest(rowByID[*rows.Request](tx, "R", r.Id))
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
		tx.label(by), tx.label(w.Id), tx.wordsFor(by, reason, w.Manager))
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
