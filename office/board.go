package office

import (
	"fmt"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file is what workers put to The Board. The auto Board answers at once; for a human it waits in the inbox.

const boardAnswer = "The Board leaves this to your judgment. Work within the task and the approved budget, " +
	"and record what you decided in the board pack. It gives this answer to every mail."

func (b *books) humanBoard() bool { return spec.BoardMode(b.spec) == "human" }

// approvable is what The Board may still approve.
func (b *books) approvable() int64 {
	return max(spec.MaxBudget(b.spec)-b.firm.Approved+b.firm.Expenses, 0)
}

// approve creates tokens for the CEO. Nothing else does, but expend.
func (b *books) approve(amount int64) {
	b.firm.Approved += amount
	b.credit(b.ceo(), amount)
}

// addOperativeExpense counts what The Board gives its operative, or gets back.
func (b *books) addOperativeExpense(amount int64) {
	b.firm.Approved += amount
	b.firm.Expenses += amount
}

// askForBudget takes the id of the CEO's mail, or "" for a CEO who has run out and so can't ask.
func (b *books) askForBudget(amount int64, mail string) {
	b.firm.BudgetRequests++
	b.firm.BudgetRequest = &rows.BudgetRequest{Amount: amount, Mail: mail, Time: b.timestamp()}
	if mail != "" {
		b.holdForCheckpoint(b.budgetID(), "the request for budget", "budget")
	}
	b.routeBudget()
}

// routeBudget has the auto Board decide the request that waits.
func (b *books) routeBudget() {
	amount, mail := b.firm.BudgetRequest.Amount, b.firm.BudgetRequest.Mail
	switch given := min(amount, b.approvable()); {
	case b.humanBoard() || b.isHeldForCheckpoint(b.budgetID()):
	case mail == "":
		if b.firm.BudgetRequest = nil; given > 0 {
			who := b.ceo().Name
			if balance(b.ceo()) > 0 {
				who = "The firm as a whole"
			}
			b.approve(given)
			b.addStep("budget", boardID, "%s has run out, and The Board approves %s tokens, for a total of %s",
				who, tokens(given), tokens(b.firm.Approved)).on("", b.firm.Ceo)
		}
	case given < amount:
		b.decideBudget(given, "This total is all that The Board will give.")
	default:
		b.decideBudget(given, "")
	}
}

// decideBudget answers the request that waits. To give nothing is to refuse.
func (b *books) decideBudget(given int64, reason string) string {
	asked := b.firm.BudgetRequest
	b.firm.BudgetRequest = nil
	b.approve(given)
	if b.firm.FirstBudget == 0 {
		b.firm.FirstBudget = b.firm.Approved
	}
	answer := draftMail{to: []string{b.firm.Ceo}, thread: rowByID[*rows.Letter](b, "M", asked.Mail).GetMail().GetThread(),
		subject: fmt.Sprintf("Budget approved: %s tokens", tokens(given)),
		body:    fmt.Sprintf("The approved total is %s tokens.", tokens(b.firm.Approved))}
	if given < asked.Amount {
		answer.body += fmt.Sprintf(" You asked for %s more; fit the plan to what you have.", tokens(asked.Amount))
	}
	if reason != "" {
		answer.body += " " + reason
	}
	said := fmt.Sprintf("The Board approves %s tokens, for a total of %s", tokens(given), tokens(b.firm.Approved))
	if given == 0 {
		answer.subject, said = "Budget refused", "The Board refuses more budget, and the total stays at "+tokens(b.firm.Approved)
	} else {
		b.noteProgress()
	}
	b.addStep("budget", boardID, "%s", said).on(b.post(boardID, answer).GetId(), b.firm.Ceo)
	return said + "."
}

func (b *books) autoDecideAccess(r *rows.Request) {
	if r.Worker == b.firm.Ceo && levelsOf(r.Resource) != nil {
		b.grant(boardID, r, r.Level, defaultGrant, "")
		return
	}
	b.deny(boardID, r, "The Board grants only the CEO's requests for the firm's own resources.")
}

// askBoard takes the mail that was just posted, which calls for an answer.
func (b *books) askBoard(m *api.Mail) {
	if b.humanBoard() {
		b.firm.Unanswered = append(b.firm.Unanswered, b.firm.Letters)
		return
	}
	b.addMailStep(b.post(boardID, draftMail{to: []string{m.GetFrom()}, subject: "Re: " + m.GetSubject(), body: boardAnswer, thread: m.GetThread()}))
}
