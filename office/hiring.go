package office

import (
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/rows"
	"holdco/office/spec"
)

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
		return refuse("the charter makes a security officer the first hire; hire a %s, then this %s", spec.Officer, role)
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
