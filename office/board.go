package office

import (
	"fmt"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file handles what workers ask of The Board. The auto Board answers at once. For a human Board, the item waits in the inbox.

const boardAnswer = "The Board leaves this to your judgment. Work within the task and the approved budget, " +
	"and record what you decided in the board pack. It gives this answer to every mail."

func (tx *txn) humanBoard() bool { return spec.BoardMode(tx.spec) == "human" }

// approvable returns how many more tokens The Board may approve.
func (tx *txn) approvable() int64 {
	return max(spec.MaxBudget(tx.spec)-tx.firm.Approved+tx.firm.Expenses, 0)
}

// approve creates tokens and gives them to the CEO. Only this and addOperativeExpense create tokens.
func (tx *txn) approve(amount int64) {
	tx.firm.Approved += amount
	tx.credit(tx.ceo(), amount)
}

// addOperativeExpense counts tokens that The Board gives its operative. A negative amount counts tokens that it gets back.
func (tx *txn) addOperativeExpense(amount int64) {
	tx.firm.Approved += amount
	tx.firm.Expenses += amount
}

// askForBudget files a request for budget. mail is the id of the CEO's mail, or "" if the CEO has run out and so can't write one.
func (tx *txn) askForBudget(amount int64, mail string) {
	tx.firm.BudgetRequests++
	tx.firm.BudgetRequest = &rows.BudgetRequest{Amount: amount, Mail: mail, Time: tx.timestamp()}
	if mail != "" {
		tx.holdForCheckpoint(tx.budgetID(), "the request for budget", "budget")
	}
	tx.routeBudget()
}

// routeBudget lets the auto Board decide the pending request for budget. It does nothing for a human Board.
func (tx *txn) routeBudget() {
	amount, mail := tx.firm.BudgetRequest.Amount, tx.firm.BudgetRequest.Mail
	switch given := min(amount, tx.approvable()); {
	case tx.humanBoard() || tx.isHeldForCheckpoint(tx.budgetID()):
	case mail == "":
		tx.firm.BudgetRequest = nil
		if given > 0 {
			who := tx.ceo().Name
			if balance(tx.ceo()) > 0 {
				who = "The firm as a whole"
			}
			tx.approve(given)
			tx.addStep("budget", boardID, "%s has run out, and The Board approves %s tokens, for a total of %s",
				who, tokens(given), tokens(tx.firm.Approved)).on("", tx.firm.Ceo)
		}
	case given < amount:
		tx.decideBudget(given, "This total is all that The Board will give.")
	default:
		tx.decideBudget(given, "")
	}
}

// decideBudget answers the pending request for budget, and returns a sentence that says so. Giving 0 tokens refuses the request.
func (tx *txn) decideBudget(given int64, reason string) string {
	asked := tx.firm.BudgetRequest
	tx.firm.BudgetRequest = nil
	tx.approve(given)
	if tx.firm.FirstBudget == 0 {
		tx.firm.FirstBudget = tx.firm.Approved
	}
	answer := draftMail{to: []string{tx.firm.Ceo}, thread: rowByID[*rows.Letter](tx, "M", asked.Mail).GetMail().GetThread(),
		subject: fmt.Sprintf("Budget approved: %s tokens", tokens(given)),
		body:    fmt.Sprintf("The approved total is %s tokens.", tokens(tx.firm.Approved))}
	if given < asked.Amount {
		answer.body += fmt.Sprintf(" You asked for %s more; fit the plan to what you have.", tokens(asked.Amount))
	}
	if reason != "" {
		answer.body += " " + reason
	}
	said := fmt.Sprintf("The Board approves %s tokens, for a total of %s", tokens(given), tokens(tx.firm.Approved))
	if given == 0 {
		answer.subject, said = "Budget refused", "The Board refuses more budget, and the total stays at "+tokens(tx.firm.Approved)
	} else {
		tx.noteProgress()
	}
	tx.addStep("budget", boardID, "%s", said).on(tx.post(boardID, answer).GetId(), tx.firm.Ceo)
	return said + "."
}

func (tx *txn) autoDecideAccess(r *rows.Request) {
	if r.Worker == tx.firm.Ceo && levelsOf(r.Resource) != nil {
		tx.grant(boardID, r, r.Level, defaultGrant, "")
		return
	}
	tx.deny(boardID, r, "The Board grants only the CEO's requests for the firm's own resources.")
}

// askBoard handles a mail to The Board that was just posted, and that calls for an answer.
func (tx *txn) askBoard(m *api.Mail) {
	if tx.humanBoard() {
		tx.firm.Unanswered = append(tx.firm.Unanswered, tx.firm.Letters)
		return
	}
	tx.addMailStep(tx.post(boardID, draftMail{to: []string{m.GetFrom()}, subject: "Re: " + m.GetSubject(), body: boardAnswer, thread: m.GetThread()}))
}
