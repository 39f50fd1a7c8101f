package office

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// tokens formats a count of tokens with commas.
func tokens(n int64) string { return humanize.Comma(n) }

func balance(w *rows.Worker) int64 { return w.Budget - w.Spent }

// unspent is a worker's balance, less what its requests in flight are expected to cost.
func unspent(w *rows.Worker) int64 {
	return balance(w) - lists.Sum(inFlight(w), (*rows.Flight).GetEstimate)
}

func (tx *txn) spent() int64 { return lists.Sum(tx.workers(), (*rows.Worker).GetSpent) }

// transfer moves tokens from a manager to a subordinate. It is the only way in which tokens move down the org chart.
func (tx *txn) transfer(from, to *rows.Worker, amount int64) error {
	if amount <= 0 {
		return refuse("an amount of tokens must be above zero; a small job takes about %s", tokens(min(tx.guide().specialist, balance(from)/2)))
	}
	if free := unspent(from); amount >= free {
		more := "mail your manager for more"
		if from.Role == spec.CEO && tx.approvable() > 0 {
			more = "call request_budget"
		} else if from.Role == spec.CEO {
			more = "call take_back on someone who has too many, since The Board gives no more"
		}
		return refuse("budget is passed down, never created: you have %s tokens and must keep some to work with; give less than that, or %s",
			tokens(max(free, 0)), more)
	}
	from.Budget -= amount
	tx.credit(to, amount)
	return nil
}

// credit adds to a worker's budget. If the worker had stopped for lack of tokens and can now spend, it is restarted and told so.
func (tx *txn) credit(w *rows.Worker, amount int64) {
	w.Budget += amount
	if w.Stopped && tx.spendable(w) > 0 {
		w.Stopped = false
		tx.notifyWorker(w.Id, tx.openWork(w) != "", "You have tokens again", "You have %s tokens. Go on with any work that you had to leave.", tokens(balance(w)))
	}
}

type fundArgs struct {
	Worker string `json:"worker" max:"100"`
	Amount int64  `json:"amount" also:"budget" jsonschema:"Tokens, out of your own"`
}

func fund(c toolCall, a fundArgs) (string, error) {
	w, err := c.subordinate(a.Worker, "fund")
	if err != nil {
		return "", err
	}
	if w.Operative {
		return "", refuse("The Board pays for %s's contract, and nobody else adds to it", w.Name)
	}
	if err := c.transfer(c.caller, w, a.Amount); err != nil {
		return "", err
	}
	if w.Contract != nil {
		w.Contract.Budget = w.Budget
	}
	c.noteProgress()
	c.addStep("fund", c.caller.Id, "%s gives %s %s tokens", c.caller.Name, w.Name, tokens(a.Amount)).on("", w.Id)
	if balance(w) <= 0 {
		return fmt.Sprintf("%s had overspent, and stays stopped until given more than %s further tokens.", w.Name, tokens(-balance(w))), nil
	}
	return fmt.Sprintf("%s now has %s tokens, and you have %s.", w.Name, tokens(balance(w)), tokens(balance(c.caller))), nil
}

type takeBackArgs struct {
	Worker string `json:"worker" max:"100"`
	Amount int64  `json:"amount,omitempty" jsonschema:"Tokens; by default all but a small reserve"`
}

// takeBack is the tool take_back. It leaves the subordinate a few tokens, since a worker with none could not read its mail.
func takeBack(c toolCall, a takeBackArgs) (string, error) {
	w, err := c.subordinate(a.Worker, "take tokens from")
	if err != nil {
		return "", err
	}
	most := unspent(w) - min(takeBackReserve, max(w.Budget/10, 1))
	switch {
	case w.Contract != nil:
		return "", refuse("%s's budget is a term of their contract; what is left of it comes back when that ends", w.Name)
	case a.Amount < 0:
		return "", refuse("amount is what you take, and must be above zero; leave it out to take all that you can")
	case most <= 0:
		return "", refuse("%s has %s tokens, which leaves nothing to take back", w.Name, tokens(max(unspent(w), 0)))
	}
	amount := min(cmp.Or(a.Amount, most), most)
	w.Budget -= amount
	c.credit(c.caller, amount)
	c.addStep("fund", c.caller.Id, "%s takes back %s tokens from %s", c.caller.Name, tokens(amount), w.Name).on("", w.Id)
	return fmt.Sprintf("Took back %s tokens. %s now has %s, and you have %s.", tokens(amount), w.Name, tokens(balance(w)), tokens(balance(c.caller))), nil
}

type budgetArgs struct {
	Amount      int64  `json:"amount" jsonschema:"Your estimate of the tokens needed, on top of what is approved"`
	Assumptions string `json:"assumptions" max:"4000" form:"text"`
	Team        string `json:"team" max:"4000" form:"text" jsonschema:"Whom you will hire, with what budget"`
	Phases      string `json:"phases" max:"4000" form:"text"`
}

func requestBudget(c toolCall, a budgetArgs) (string, error) {
	if c.caller.Role != spec.CEO {
		return "", refuse("only the CEO asks The Board for budget; mail your manager")
	}
	if a.Amount <= 0 || a.Amount > spec.MaxTokens {
		return "", refuse("amount must be from 1 to %s tokens", tokens(spec.MaxTokens))
	}
	if c.firm.BudgetRequest != nil {
		return "", refuse("The Board has a request of yours to decide; end your turn, and its answer will wake you")
	}
	subject := fmt.Sprintf("Budget request: %s tokens", tokens(a.Amount))
	asked, err := c.send(draftMail{to: []string{boardID}, subject: subject,
		body: fmt.Sprintf("Assumptions: %s\n\nTeam: %s\n\nPhases: %s", a.Assumptions, a.Team, a.Phases)})
	if err != nil {
		return "", err
	}
	c.askForBudget(a.Amount, asked.GetId())
	return "The request is with The Board, whose answer comes by mail. End your turn to read it.", nil
}
