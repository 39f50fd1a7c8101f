package office

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"holdco/api"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file holds the commands that a user may give as The Board, even if the Board is automatic. Result.Text says what was done.

func checkLength(what, text string, limit int) error {
	if n := utf8.RuneCountInString(text); n > limit {
		return refuse("%s has %d characters, and the limit is %d; shorten it", what, n, limit)
	}
	return nil
}

func checkRequired(what, text string, limit int) error {
	if prompt.Text(text) == "" {
		return refuse("%s is empty; the worker has nothing else to go by, so write one", what)
	}
	return checkLength(what, text, limit)
}

// workerForBoard finds the worker whom The Board names in a command, by id or full name.
func (tx *txn) workerForBoard(who string) (*rows.Worker, error) {
	if tx.ended() {
		return nil, tx.endedForBoard()
	}
	if w := tx.firstWorker(func(w *rows.Worker) bool { return hasName(w, who) && hasLeft(w) }); w != nil {
		return nil, refuse("%s has left the firm; `holdco firm show %s` lists who is there", w.Name, tx.spec.GetName())
	}
	return tx.findWorker(prompt.Clip(who, 100), func(*rows.Worker) bool { return true })
}

// BoardMail is a mail from The Board.
type BoardMail struct{ *api.SendMailRequest }

func (c BoardMail) apply(tx *txn) (Result, error) {
	l, to := draftMail{subject: prompt.Line(c.GetSubject()), body: prompt.Text(c.GetBody())}, c.GetTo()
	if c.GetReplyTo() != "" {
		earlier := rowByID[*rows.Letter](tx, "M", c.GetReplyTo()).GetMail()
		if earlier == nil {
			return Result{}, refuse("there is no mail %.40q; `holdco firm mail %s` prints them all", c.GetReplyTo(), tx.spec.GetName())
		}
		l.thread, l.subject = earlier.GetThread(), cmp.Or(l.subject, prompt.Clip("Re: "+strings.TrimPrefix(earlier.GetSubject(), "Re: "), maxSubject))
		if len(to) == 0 && tx.worker(earlier.GetFrom()) != nil {
			to = []string{earlier.GetFrom()}
		}
		tx.markAnswered(earlier.GetId())
	}
	if len(to) == 0 {
		to = []string{tx.firm.Ceo}
	}
	l.subject = cmp.Or(l.subject, "From The Board")
	if err := checkLength("the subject", l.subject, maxSubject); err != nil {
		return Result{}, err
	}
	if err := checkRequired("the body", l.body, spec.MaxTaskText); err != nil {
		return Result{}, err
	}
	for _, who := range to {
		w, err := tx.workerForBoard(who)
		if err != nil {
			return Result{}, err
		}
		if !slices.Contains(l.to, w.Id) {
			l.to = append(l.to, w.Id)
		}
	}
	if err := tx.checkInboxRoom(l); err != nil {
		return Result{}, err
	}
	l.private = len(l.to) == 1 && tx.hasMission(tx.worker(l.to[0]))
	tx.noteProgress()
	m := tx.post(boardID, l)
	tx.addMailStep(m)
	return Result{Text: fmt.Sprintf("Sent %s to %s.", m.GetId(), strings.Join(tx.names(l.to), ", "))}, nil
}

// Assign gives the CEO a task. A firm that has ended joins the queue again, with the task as its goal.
type Assign struct{ *api.AssignRequest }

func (c Assign) apply(tx *txn) (Result, error) {
	title, details := cmp.Or(prompt.Line(c.GetTitle()), "The Board's assignment"), prompt.Text(c.GetDetails())
	if err := checkLength("the title", title, spec.MaxTitle); err != nil {
		return Result{}, err
	}
	if err := checkRequired("the task", details, spec.MaxTaskText); err != nil {
		return Result{}, err
	}
	if err := tx.roomForTask(); err != nil {
		return Result{}, err
	}
	if tx.firm.Closing != "" {
		return Result{}, refuse("%s is ending; give it the task once it has", tx.spec.GetName())
	}
	if tx.awaitsScores() {
		return Result{}, tx.scoringRefusal()
	}
	if sweep := tx.runTerms().GetSweep(); sweep != "" {
		return Result{}, refuse("%s is a run of the sweep %s, whose runs all have one task; give the new one to a fork of it", tx.spec.GetName(), sweep)
	}
	if reached := tx.capReached(); reached != "" {
		return Result{}, refuse("%s has reached its max_cost of %s, and can spend no more; start another firm, or fork it with --set max_cost=AMOUNT", tx.spec.GetName(), reached)
	}
	back := tx.ended()
	if back {
		tx.reopen()
	}
	if amount := c.GetBudget(); amount != 0 {
		if amount < 0 || amount > spec.MaxTokens-tx.firm.Approved {
			return Result{}, refuse("the budget must be above zero, and the total at most %s tokens", tokens(spec.MaxTokens))
		}
		tx.approve(amount)
		tx.addStep("budget", boardID, "The Board approves %s tokens, for a total of %s", tokens(amount), tokens(tx.firm.Approved)).on("", tx.firm.Ceo)
	}
	tx.noteProgress()
	t := tx.assign(boardID, tx.ceo(), title, details, nil)
	text := fmt.Sprintf("Assigned %s to %s.", t.Id, tx.ceo().Name)
	if back {
		tx.firm.Goal = t.Id
		text += " The firm comes back, with that as its goal."
	}
	if c.GetBudget() != 0 {
		text += " " + tx.ceiling().GetText()
	}
	return Result{Text: text}, nil
}

// reopen puts an ended firm back in the queue. It keeps the workers and their files, and restarts the time limit.
func (tx *txn) reopen() {
	f := tx.firm
	if goal := rowByID[*rows.Task](tx, "T", f.Goal); !isClosed(goal) {
		goal.State, goal.Note, goal.UpdatedAt = taskCancelled, "The Board has given a new task.", tx.timestamp()
	}
	f.State, f.Outcome, f.Reason, f.EndedAt, f.BoardPack, f.Git = firmQueued, "", "", nil, "", nil
	f.ClockUsed, f.LostTime, f.LostUntil = nil, nil, nil
	f.Reminded, f.Reminders, f.ShortHanded = false, 0, ""
	tx.production().restart(tx)
	tx.forgetResults()
	tx.addStep("kickoff", boardID, "The Board brings %s back", spec.Company(tx.spec))
	for _, w := range tx.workers() {
		unblock(w)
		w.Sandbox, w.ShortContext, w.EmptyReplies, w.CutOff, w.AwaySince = nil, "", 0, "", nil
		if w.Turn != nil {
			w.Turn.Failures, w.Turn.OwnFailures, w.Turn.Failure, w.Turn.RetryAt = 0, 0, "", nil
			w.Turn.Began = nil // The firm's end interrupted this turn, not a fault, so noteLostTurn must not give time back.
		}
	}
	tx.reroute() // Requests that were waiting for a checkpoint when the firm ended have yet to reach their deciders.
}

// Dismiss is The Board's dismissal of any worker. A CEO's successor takes over all that the CEO had.
type Dismiss struct{ *api.DismissRequest }

func (c Dismiss) apply(tx *txn) (Result, error) {
	w, err := tx.workerForBoard(c.GetWorker())
	if err != nil {
		return Result{}, err
	}
	reason, successor := prompt.Line(c.GetReason()), prompt.Line(c.GetSuccessor())
	switch err := checkRequired("the reason", reason, maxReason); {
	case err != nil:
		return Result{}, err
	case w.Role != spec.CEO && successor != "":
		return Result{}, refuse("only a CEO has a successor; %s's manager will hire one", w.Name)
	case w.Role == spec.CEO && successor == "":
		return Result{}, refuse("a firm needs a CEO; name a successor")
	case w.Role == spec.CEO:
		if err := tx.appoint(successor, w); err != nil {
			return Result{}, err
		}
	}
	return Result{Text: tx.dismiss(boardID, w, reason)}, nil
}

func (tx *txn) appoint(name string, old *rows.Worker) error {
	if len(tx.workers()) > spec.MaxHires {
		return refuse("the firm has reached its limit of %d hires", spec.MaxHires)
	}
	if err := tx.mayName(name); err != nil {
		return err
	}
	ceo := tx.addCEO(name)
	old.Manager = ceo.Id
	tx.addStep("hire", boardID, "The Board appoints %s as CEO", ceo.Name).on("", ceo.Id)
	tx.giveStartingGrants(ceo, tx.spec.GetCeoGrants())
	for _, t := range tx.openTasks(old.Id) {
		m := rowByID[*rows.Letter](tx, "M", t.Mail).GetMail()
		tx.post(boardID, draftMail{to: []string{ceo.Id}, subject: m.GetSubject(), body: m.GetBody(), files: m.GetFiles(), thread: m.GetThread()})
	}
	return nil
}

// Revoke takes back a worker's grants on a resource.
type Revoke struct{ *api.RevokeRequest }

func (c Revoke) apply(tx *txn) (Result, error) {
	w, err := tx.workerForBoard(c.GetWorker())
	if err != nil {
		return Result{}, err
	}
	a := revokeArgs{Resource: prompt.Clip(c.GetResource(), 300), Level: c.GetLevel(), Reason: prompt.Line(c.GetReason())}
	if err := checkRequired("the reason", a.Reason, maxReason); err != nil {
		return Result{}, err
	}
	if err := checkLevel(a.Level); err != nil {
		return Result{}, err
	}
	text, err := tx.revoke(boardID, w, a)
	return Result{Text: text}, err
}
