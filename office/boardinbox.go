package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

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
				Body:    fmt.Sprintf("%s is hired%s, and the firm has no officer to clear them.", tx.label(w.Id), contractNote(w))})
		}
	}
	for _, r := range currentRows[*rows.Request](tx) {
		if r.State == pending && slices.Contains(r.Deciders, boardID) {
			items = append(items, &api.InboxItem{Id: r.Id, Kind: "access", Time: r.Time, From: tx.name(r.Worker), Resource: r.Resource, Level: r.Level,
				Subject: fmt.Sprintf("Access request: %s (%s)", describeAccess(r.Resource, r.Level), r.Routing), Body: r.Reason})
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
	items := tx.inbox()
	i := slices.IndexFunc(items, func(item *api.InboxItem) bool { return strings.EqualFold(item.GetId(), c.GetItem()) })
	if err := c.check(tx, items, i); err != nil {
		return Result{}, err
	}
	text, err := c.rule(tx, items[i], prompt.Line(c.GetReason()))
	return Result{Text: text}, err
}

func (c Decide) check(tx *txn, items []*api.InboxItem, i int) error {
	switch {
	case tx.ended():
		return tx.endedForBoard()
	case !tx.humanBoard():
		return refuse("%s has the auto Board, which decides by itself; start a firm with `board: {mode: human}`", tx.spec.GetName())
	case i < 0:
		return refuse("%.40q is not in the inbox, or has been settled; `holdco firm inbox %s` lists what waits", c.GetItem(), tx.spec.GetName())
	case c.GetDecision() != "approve" && c.GetDecision() != "refuse":
		return refuse("the decision is approve or refuse, not %.40q", c.GetDecision())
	case c.GetDecision() == "refuse" && prompt.Line(c.GetReason()) == "":
		return refuse("a refusal needs a reason, which the asker will read")
	case c.GetAmount() != 0 && (items[i].GetKind() != "budget" || c.GetDecision() != "approve"):
		return refuse("an amount goes only with the approval of a budget; leave it out")
	case (c.GetLevel() != "" || c.GetHours() != 0) && (items[i].GetKind() != "access" || c.GetDecision() != "approve"):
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
		if err := tx.mayApprove(amount); err != nil {
			return "", err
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

func (tx *txn) mayApprove(amount int64) error {
	if amount <= 0 || amount > tx.approvable() {
		return refuse("The Board may approve from 1 to %s more tokens, with a max_budget of %s; give an amount in that range, or refuse",
			tokens(tx.approvable()), tokens(spec.MaxBudget(tx.spec)))
	}
	return nil
}

func (tx *txn) markAnswered(mail string) {
	tx.firm.Unanswered = slices.DeleteFunc(tx.firm.Unanswered, func(n uint64) bool { return fmt.Sprintf("M%d", n) == mail })
}
