package office

import (
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/rows"
)

type hireArgs struct {
	Name   string `json:"name" max:"100" jsonschema:"A person's name, new to the firm"`
	Role   string `json:"role" max:"100"`
	Budget int64  `json:"budget" jsonschema:"Tokens, out of your own"`
}

func hire(c call, a hireArgs) (string, error) {
	a.Role = slug(a.Role)
	if err := c.mayHire(a); err != nil {
		return "", err
	}
	officers := c.officers()
	w := c.enrol(a.Name, a.Role, c.caller.Id)
	if err := c.transfer(c.caller, w, a.Budget); err != nil {
		return "", err
	}
	c.progress()
	c.step("hire", c.caller.Id, "%s hires %s as %s, with %s tokens", c.caller.Name, w.Name, w.Role, tokens(a.Budget))
	hired := fmt.Sprintf("Hired %s as %s, with id %s.", w.Name, w.Role, w.Id)
	if len(officers) == 0 {
		c.clear(boardID, w)
		return hired + " The Board has cleared them, so you can hire the rest of the team.", nil
	}
	c.notify(officers, "Background check: "+w.Id,
		"%s has hired %s, who can't start until an officer decides. Call decide_check with worker %s.",
		c.label(c.caller.Id), c.label(w.Id), w.Id)
	return hired + " They start once security has cleared them. You can assign their work now; it will wait for them.", nil
}

func (b *books) mayHire(a hireArgs) error {
	if roles := hireable(b.spec); !slices.Contains(roles, a.Role) {
		return refuse("%q is not a role that you can hire; choose from: %s", a.Role, strings.Join(roles, ", "))
	}
	if a.Role != roleOfficer && len(b.officers()) == 0 {
		return refuse("the charter makes a security officer the first hire; hire a %s, then this %s", roleOfficer, a.Role)
	}
	if len(b.workers()) > maxHires {
		return refuse("the firm has reached its limit of %d hires; give the work to someone who is here", maxHires)
	}
	if problem := nameProblem(b.spec, a.Name); problem != "" {
		return refuse("%s", problem)
	}
	id := b.newID(a.Name)
	for _, w := range b.workers() {
		if w.Id == id || strings.EqualFold(w.Name, a.Name) {
			return refuse("a name is used once in a firm, and %s has had this one; choose another", b.label(w.Id))
		}
	}
	return nil
}

type checkArgs struct {
	Worker   string `json:"worker" max:"100"`
	Decision string `json:"decision" enum:"clear,reject"`
	Reason   string `json:"reason,omitempty" max:"1000" jsonschema:"Needed to reject"`
}

func decideCheck(c call, a checkArgs) (string, error) {
	if c.caller.Role != roleOfficer {
		return "", refuse("only a security officer decides a background check; mail one")
	}
	w, err := c.colleague(a.Worker)
	if err != nil {
		return "", err
	}
	if w.Standing != checking {
		return "", refuse("%s has been cleared already; there is nothing to decide", w.Name)
	}
	if a.Decision == "clear" {
		c.clear(c.caller.Id, w)
		c.notify([]string{w.Manager}, "Cleared: "+w.Id, "%s has cleared %s, who starts on any work that you assign.",
			c.label(c.caller.Id), c.label(w.Id))
		return w.Name + " is cleared and can start.", nil
	}
	if a.Reason == "" {
		return "", refuse("a rejection needs a reason, which the hirer will read; add one")
	}
	c.step("check", c.caller.Id, "%s rejects %s in the background check: %s", c.caller.Name, w.Name, a.Reason)
	c.leave(w)
	c.notify([]string{w.Manager}, "Rejected: "+w.Id, "%s has rejected %s, saying %q. Their budget and open tasks are yours again.",
		c.label(c.caller.Id), c.label(w.Id), a.Reason)
	return w.Name + " is rejected, and has left.", nil
}

func (b *books) clear(by string, w *rows.Worker) {
	w.Standing = cleared
	b.step("check", by, "%s clears %s's background check", b.name(by), w.Name)
}

// leave hands what a rejected newcomer was given to its manager.
func (b *books) leave(w *rows.Worker) {
	manager := b.worker(w.Manager)
	unspent := balance(w)
	w.Budget -= unspent
	b.credit(manager, unspent)
	w.Standing, w.Inbox = left, nil
	for _, t := range b.openTasks(w.Id) {
		numbered[*rows.Task](b, "T", t.Id).Assignee = manager.Id
	}
}
