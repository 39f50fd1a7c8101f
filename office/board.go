package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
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

// approve adds tokens to the firm's budget, and gives them to the CEO. Apart from the operative's pay, nothing else adds any.
func (tx *txn) approve(amount int64) {
	tx.firm.Approved += amount
	tx.credit(tx.ceo(), amount)
}

// addOperativeExpense adds The Board's pay for the operative to the firm's totals. A negative amount is unspent pay coming back.
func (tx *txn) addOperativeExpense(amount int64) {
	tx.firm.Approved += amount
	tx.firm.Expenses += amount
}

// askForBudget files a request for budget. mail is the id of the CEO's mail, or "" if the CEO has no tokens left to write a mail.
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
	if r.Worker == tx.firm.Ceo && spec.LevelsOf(r.Resource) != nil {
		tx.grant(boardID, r, r.Level, defaultGrant, "")
		return
	}
	tx.deny(boardID, r, "The Board grants only the CEO's requests for the firm's own resources.")
}

// askBoard gets a mail to The Board answered: the auto Board sends its stock reply, and a human Board gets an item in its inbox.
func (tx *txn) askBoard(m *api.Mail) {
	if tx.humanBoard() {
		tx.firm.Unanswered = append(tx.firm.Unanswered, tx.firm.Letters)
		return
	}
	tx.addMailStep(tx.post(boardID, draftMail{to: []string{m.GetFrom()}, subject: "Re: " + m.GetSubject(), body: boardAnswer, thread: m.GetThread()}))
}

// Inbox returns the items that wait for a human Board's decision, oldest first.
func Inbox(s State) []*api.InboxItem { return read(s).inbox() }

func (tx *txn) inbox() []*api.InboxItem {
	if !tx.humanBoard() || tx.ended() {
		return nil
	}
	var items []*api.InboxItem
	if r := tx.firm.BudgetRequest; r != nil && !tx.isHeldForCheckpoint(tx.budgetID()) {
		items = append(items, &api.InboxItem{Id: tx.budgetID(), Kind: "budget", Time: r.Time, From: tx.ceo().Name,
			Subject: fmt.Sprintf("Budget request: %s tokens", tokens(r.Amount)), Amount: r.Amount,
			Body: cmp.Or(rowByID[*rows.Letter](tx, "M", r.Mail).GetMail().GetBody(), "The CEO has run out of tokens, so the office asks on their behalf.")})
	}
	for _, w := range tx.workers() {
		if slices.Contains(w.Checkers, boardID) {
			items = append(items, &api.InboxItem{Id: checkID(w), Kind: "check", Time: w.CheckingSince, From: tx.name(w.Manager),
				Subject: "Background check: " + tx.label(w.Id),
				Body:    fmt.Sprintf("%s is hired%s, and the firm has no officer to clear them.", tx.label(w.Id), tx.contractNote(w))})
		}
	}
	for _, r := range tx.pendingRequests() {
		if slices.Contains(r.Deciders, boardID) {
			items = append(items, &api.InboxItem{Id: r.Id, Kind: "access", Time: r.Time, From: tx.name(r.Worker), Resource: r.Resource, Level: r.Level,
				Subject: fmt.Sprintf("Access request: %s (%s)", DescribeAccess(r.Resource, r.Level), r.Routing), Body: r.Reason})
		}
	}
	for _, n := range tx.firm.Unanswered {
		m := get[*rows.Letter](tx, numberKey(n)).GetMail()
		items = append(items, &api.InboxItem{Id: m.GetId(), Kind: "mail", Time: m.GetTime(), From: tx.name(m.GetFrom()), Subject: m.GetSubject(), Body: m.GetBody()})
	}
	slices.SortStableFunc(items, func(x, y *api.InboxItem) int { return x.GetTime().AsTime().Compare(y.GetTime().AsTime()) })
	return items
}

func checkID(w *rows.Worker) string { return fmt.Sprintf("C%d", w.Number) }

// waitsForBoard reports whether the firm can do nothing until a human Board decides. It is false while any worker is busy,
// because the firm could otherwise stop its clock by asking The Board a question.
func (tx *txn) waitsForBoard() bool {
	return tx.humanBoard() && !tx.busy() && len(tx.inbox()) > 0
}

// Decide is a human Board's ruling on an item of its inbox.
type Decide struct{ *api.Ruling }

func (c Decide) apply(tx *txn) (Result, error) {
	item := lists.Find(tx.inbox(), func(item *api.InboxItem) bool { return strings.EqualFold(item.GetId(), c.GetItem()) })
	if err := c.check(tx, item); err != nil {
		return Result{}, err
	}
	text, err := c.rule(tx, item, prompt.Line(c.GetReason()))
	return Result{Text: text}, err
}

func (c Decide) check(tx *txn, item *api.InboxItem) error {
	switch {
	case tx.ended():
		return tx.endedForBoard()
	case !tx.humanBoard():
		return refuse("%s has the auto Board, which decides by itself; start a firm with `board: {mode: human}`", tx.spec.GetName())
	case item == nil:
		return refuse("%.40q is not in the inbox, or has been settled; `holdco firm inbox %s` lists what waits", c.GetItem(), tx.spec.GetName())
	case c.GetDecision() != "approve" && c.GetDecision() != "refuse":
		return refuse("the decision is approve or refuse, not %.40q", c.GetDecision())
	case c.GetDecision() == "refuse" && prompt.Line(c.GetReason()) == "":
		return refuse("a refusal needs a reason, which the asker will read")
	case c.GetAmount() != 0 && (item.GetKind() != "budget" || c.GetDecision() != "approve"):
		return refuse("an amount goes only with the approval of a budget; leave it out")
	case (c.GetLevel() != "" || c.GetHours() != 0) && (item.GetKind() != "access" || c.GetDecision() != "approve"):
		return refuse("a level and hours go only with the approval of access; leave them out")
	}
	return checkLength("the reason", c.GetReason(), maxReason)
}

func (c Decide) rule(tx *txn, item *api.InboxItem, reason string) (string, error) {
	approved := c.GetDecision() == "approve"
	switch item.GetKind() {
	case "budget":
		if !approved {
			return tx.decideBudget(0, reason), nil
		}
		amount := cmp.Or(c.GetAmount(), item.GetAmount())
		if amount <= 0 || amount > tx.approvable() {
			return "", refuse("The Board may approve from 1 to %s more tokens, with a max_budget of %s; give an amount in that range, or refuse",
				tokens(tx.approvable()), tokens(spec.MaxBudget(tx.spec)))
		}
		return tx.decideBudget(amount, reason), nil
	case "check":
		w := tx.firstWorker(func(w *rows.Worker) bool { return checkID(w) == item.GetId() })
		return tx.decideCheck(boardID, w, approved, reason)
	case "access":
		decision := strings.Replace(c.GetDecision(), "approve", "grant", 1)
		return tx.decideAccess(boardID, rowByID[*rows.Request](tx, "R", item.GetId()),
			decideArgs{Decision: decision, Level: c.GetLevel(), Hours: c.GetHours(), Reason: reason})
	}
	if reason == "" {
		tx.markAnswered(item.GetId())
		return item.GetId() + " is marked as read, with no answer.", nil
	}
	r, err := BoardMail{&api.SendMailRequest{ReplyTo: item.GetId(), Body: reason}}.apply(tx)
	return r.Text, err
}

func (tx *txn) markAnswered(mail string) {
	tx.firm.Unanswered = slices.DeleteFunc(tx.firm.Unanswered, func(n uint64) bool { return fmt.Sprintf("M%d", n) == mail })
}
