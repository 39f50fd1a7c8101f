package office

import (
	"fmt"
	"slices"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// These are the states of a contract. The last four are final.
const (
	contractOffered   = "offered"
	contractCountered = "countered"
	contractAccepted  = "accepted"
	contractActive    = "active"

	contractDeclined    = "declined"
	contractDelivered   = "delivered"
	contractEnded       = "ended"
	contractOutOfBudget = "out_of_budget"
)

func underContract(w *rows.Worker) bool {
	state := w.GetContract().GetState()
	return state == contractAccepted || state == contractActive
}

func (tx *txn) contractNote(w *rows.Worker, readers ...string) string {
	if w.Contract == nil {
		return ""
	}
	return fmt.Sprintf(" on a contract, for %q", tx.wordsFor(w.Manager, prompt.Clip(w.Contract.Scope, 500), readers...))
}

type offerArgs struct {
	Name   string `json:"name" max:"100" jsonschema:"A new name, or the candidate whose counter-offer you answer"`
	Role   string `json:"role" max:"100"`
	Scope  string `json:"scope" max:"8000" form:"text" jsonschema:"The work, and what counts as delivered"`
	Budget int64  `json:"budget" jsonschema:"Tokens, out of your own"`
}

// offerContract is the tool offer_contract. The candidate gets the offered budget at once, since answering the offer costs tokens.
func offerContract(c toolCall, a offerArgs) (string, error) {
	name, err := c.resolveCandidate(a.Name)
	if err != nil {
		return "", err
	}
	a.Name, a.Role = name, c.resolveRoleName(a.Role)
	w, err := c.candidateFor(a)
	if err != nil {
		return "", err
	}
	if err := c.setAside(w, a.Budget); err != nil {
		return "", err
	}
	w.Offers++
	w.Contract = &api.Contract{Scope: a.Scope, Budget: w.Budget, State: contractOffered}
	c.noteProgress()
	m := c.post(c.caller.Id, draftMail{to: []string{w.Id}, subject: "Offer: a contract as " + w.Role,
		body: fmt.Sprintf("Budget: %s tokens\nScope: %s", tokens(w.Budget), a.Scope)})
	c.addStep("contract", c.caller.Id, "%s offers %s a contract as %s, with %s tokens", c.caller.Name, w.Name, w.Role, tokens(w.Budget)).on(m.GetId(), w.Id)
	reply := fmt.Sprintf("Offered %s a contract as %s, with id %s. The answer comes by mail; the scope becomes their task once they are cleared.", w.Name, w.Role, w.Id)
	if w.Operative {
		reply += fmt.Sprintf(" The Board pays its %s tokens.", tokens(w.Budget))
	}
	return reply, nil
}

// candidateFor returns the worker who gets an offer: either a new candidate, or a candidate who has made a counter-offer.
func (c toolCall) candidateFor(a offerArgs) (*rows.Worker, error) {
	w := c.firstWorker(func(w *rows.Worker) bool { return w.Standing == candidate && hasName(w, a.Name) })
	if w == nil {
		if err := c.mayHire(a.Name, a.Role); err != nil {
			return nil, err
		}
		operative := c.isBoardsCandidate(a.Name)
		w = c.addWorker(a.Name, a.Role, c.caller.Id)
		w.Standing = candidate
		if operative {
			c.fundOperative(w)
		}
		return w, nil
	}
	switch {
	case w.Manager != c.caller.Id:
		return nil, refuse("%s has an offer from %s, and takes one at a time; settle it with %s", w.Name, c.name(w.Manager), w.Manager)
	case w.Contract.State == contractOffered:
		return nil, refuse("%s has not answered your last offer; end your turn, and the answer will wake you", w.Name)
	case w.Offers >= maxOffers:
		return nil, refuse("a candidate gets at most %d offers; call dismiss, and look for someone else", maxOffers)
	case w.Role != a.Role && !w.Operative: // The operative's model and sandbox don't depend on its role.
		return nil, refuse("%s is a candidate for %s; keep to that role, or make an offer to someone else", w.Name, w.Role)
	default:
		w.Refit, w.Role = w.Refit || w.Role != a.Role, a.Role
		return w, c.mayHireAs(a.Role)
	}
}

// setAside brings a candidate's budget to the offered amount, at the caller's expense. The Board pays for the operative.
func (c toolCall) setAside(w *rows.Worker, budget int64) error {
	switch {
	case w.Operative:
		return nil
	case budget > w.Budget || w.Offers == 0:
		return c.transfer(c.caller, w, budget-w.Budget)
	case budget <= w.Spent:
		return refuse("%s has spent %s tokens of it on answering you; offer more than that", w.Name, tokens(w.Spent))
	}
	c.credit(c.caller, w.Budget-budget)
	w.Budget = budget
	return nil
}

type answerArgs struct {
	Decision string `json:"decision" enum:"accept,counter,decline"`
	Budget   int64  `json:"budget,omitempty" jsonschema:"For a counter-offer: the tokens that the work takes"`
	Note     string `json:"note,omitempty" max:"4000" form:"text" jsonschema:"What you would change, or why you decline"`
}

func answerOffer(c toolCall, a answerArgs) (string, error) {
	w := c.caller
	switch {
	case w.Standing != candidate:
		return "", refuse("you have no open offer; to change your terms, mail %s", w.Manager)
	case a.Decision == "counter" && w.Contract.State == contractCountered:
		return "", refuse("your counter-offer is with %s; end your turn, or accept or decline the offer that stands", w.Manager)
	case a.Budget < 0 || a.Budget > spec.MaxTokens:
		return "", refuse("budget must be from 1 to %s tokens", tokens(spec.MaxTokens))
	case a.Decision == "counter" && a.Budget == 0 && a.Note == "":
		return "", refuse("a counter-offer needs a budget or a note; say what you would accept")
	}
	c.noteProgress()
	answer := func(subject, body string) storyStep {
		m := c.post(w.Id, draftMail{to: []string{w.Manager}, subject: subject + ": " + w.Id, body: body + a.Note})
		return c.addStep("contract", w.Id, "%s %ss %s's offer", w.Name, a.Decision, c.name(w.Manager)).on(m.GetId(), w.Manager)
	}
	switch a.Decision {
	case "accept":
		c.noteHired(w, answer("Offer accepted", "I start once I am cleared. "))
		w.Contract.State = contractAccepted
		c.beginCheck(w)
		reply := "Accepted. The scope comes as a task once security has cleared you."
		if spec.AccessOpen(c.spec) {
			reply += " You can request access now."
		}
		return reply, nil
	case "counter":
		terms := ""
		if a.Budget > 0 {
			terms = fmt.Sprintf("I ask for %s tokens. ", tokens(a.Budget))
		}
		answer("Counter-offer", terms)
		w.Contract.State = contractCountered
		return "Sent. A new offer, if any, comes by mail; end your turn.", nil
	}
	answer("Offer declined", "I decline. ")
	c.leave(w, contractDeclined, "declined the offer")
	return "Declined. End your turn.", nil
}

// beginContract assigns the contract's scope as a task. Closing that task ends the contract.
func (tx *txn) beginContract(w *rows.Worker) {
	w.Contract.State = contractActive
	w.Contract.Task = tx.assign(w.Manager, w, "Your contract", w.Contract.Scope, nil).Id
	if w.Operative {
		tx.closeOnboarding(taskDone, w.Name+" is on board.")
	}
}

// contractRanOut ends a contract whose budget is spent, and hands the rest of the work to the hirer.
func (tx *txn) contractRanOut(w *rows.Worker) {
	tx.noteInterrupted(w)
	tx.addStep("contract", officeID, "%s's contract is out of budget, with %s tokens spent, and ends", w.Name, tokens(w.Spent)).on("", w.Id)
	tx.notify([]string{w.Manager}, "Contract out of budget: "+w.Id, "%s has spent all %s tokens, and has left. %s",
		tx.label(w.Id), tokens(w.Budget), handoverNotice)
	tx.leave(w, contractOutOfBudget, "its contract ran out of budget")
}

type contactArgs struct {
	Contractor string `json:"contractor" max:"100"`
	Contact    string `json:"contact" max:"100" jsonschema:"Whom they may mail"`
}

func addContact(c toolCall, a contactArgs) (string, error) {
	w, err := c.colleague(a.Contractor)
	if err != nil {
		return "", err
	}
	contact, err := c.colleague(a.Contact)
	switch {
	case err != nil:
		return "", err
	case w.Contract == nil:
		return "", refuse("%s is an employee, and may mail anybody already", w.Name)
	case w.Manager != c.caller.Id:
		return "", refuse("only a contractor's hirer adds to its address book; mail %s", w.Manager)
	case w.Standing == candidate:
		return "", refuse("%s has not accepted your offer; add contacts once they have", w.Name)
	case contact == w || contact == c.caller || slices.Contains(w.Contract.Contacts, contact.Id):
		return "", refuse("%s needs no entry for %s", w.Name, contact.Name)
	}
	if err := c.checkContact(contact.Id); err != nil {
		return "", err
	}
	w.Contract.Contacts = append(w.Contract.Contacts, contact.Id)
	c.addStep("contract", c.caller.Id, "%s lets %s mail %s", c.caller.Name, w.Name, contact.Name).on("", w.Id, contact.Id)
	c.notifyWorker(w.Id, w.Standing == cleared, "New contact: "+contact.Id, "Once you are cleared, you may mail %s.", c.label(contact.Id))
	return fmt.Sprintf("%s may mail %s.", w.Name, contact.Name), nil
}

// inAddressBook reports whether a worker may mail an id. An employee may mail anyone, and a contractor only its hirer and, once it is
// cleared, its contacts.
func inAddressBook(w *rows.Worker, id string) bool {
	return w.Contract == nil || id == w.Manager || w.Standing == cleared && slices.Contains(w.Contract.Contacts, id)
}
