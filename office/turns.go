package office

import (
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
)

// HasTurn reports whether BeginTurn would start a turn for a worker. Beginning the turn doesn't make it false, since a turn that was never
// ended is handed out again.
func HasTurn(s State, worker string) bool {
	tx := read(s)
	return tx.hasTurn(tx.worker(worker))
}

func (tx *txn) hasTurn(w *rows.Worker) bool {
	if tx.firm.GetState() != firmRunning || tx.paused() || !tx.hasWork(w) || tx.firm.Closing != "" && w.Standing != debriefing {
		return false
	}
	if !usable(w.Sandbox) || tx.sharedSandboxWait() != "" || tx.productionStatus().holdsTurns {
		return false
	}
	return w.Turn.GetRetryAt() == nil && (!w.Refit && !tx.awaitsCheckpoint() || w.Turn.GetRunning())
}

// hasWork reports whether a worker will take a turn without anyone's help.
func (tx *txn) hasWork(w *rows.Worker) bool {
	if w.GetStanding() == debriefing {
		return true
	}
	return tx.canWork(w) && (w.Turn != nil || hasWakingMail(w) && w.Turns < maxTurns)
}

func (tx *txn) canWork(w *rows.Worker) bool {
	return mayAct(w) && w.Blocked == "" && tx.spendable(w) > 0
}

// mayAct reports whether a worker may take turns. A contractor may do so before its background check, since it negotiates its offer.
func mayAct(w *rows.Worker) bool {
	return w != nil && w.Standing != left && (w.Standing != checking || w.Contract != nil)
}

// BeginTurn starts a worker's turn. Result.Text is the prompt, which holds its new mail, and Result.Turn is the turn's number. A
// turn that was never ended is handed out again.
type BeginTurn struct{ Worker string }

func (c BeginTurn) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	if !tx.hasTurn(w) {
		return Result{}, ErrNoTurn
	}
	tx.payDebrief(w)
	repeat := w.Turn != nil
	if !repeat {
		w.Turn, w.LastLine, w.Heard = &rows.Turn{}, nil, false
	}
	if w.Turn.Running {
		// The previous attempt never reported its end, as when its host died, so its model requests won't be settled either.
		tx.writeOffAll(w)
		tx.noteLostTurn(w)
	} else {
		w.Turns++
		w.Turn.Running, w.Turn.Letters = true, int32(min(len(w.Inbox), maxMailsPerTurn))
	}
	w.Calls, w.Turn.ProviderStatus, w.Turn.ProviderFailure, w.Turn.Refused, w.Turn.Excused = 0, 0, "", false, false
	w.Turn.Throttled, w.Turn.Halted, w.Turn.Replies, w.Turn.AccountFault = false, false, 0, ""
	w.Turn.Began, w.Turn.Failure = durationpb.New(tx.workingTime()), ""
	for _, e := range w.Turn.Effects {
		e.Earlier = true
	}
	return Result{Turn: w.Turns, Text: tx.turnPrompt(w, repeat)}, nil
}

// EndTurn ends an attempt at a turn. The turn's mail counts as delivered if Failure is empty, or if the model refused, looped or kept
// giving empty replies. Otherwise the mail stays in the inbox for the next attempt.
type EndTurn struct {
	Worker  string
	Turn    uint64
	Failure string
	// Unsaved says why the worker's files were not saved, if they weren't.
	Unsaved string
	// CutOff says why a connection to a shared sandbox failed during the turn, if one did.
	CutOff string
	// NoRequests says that the worker's host has no model request under way for it.
	NoRequests bool
	// SelfInflicted says that the harness was killed from inside the sandbox, or had no disk or processes left.
	SelfInflicted bool
}

func (c EndTurn) apply(tx *txn) (Result, error) {
	w := tx.worker(c.Worker)
	if tx.ended() || !w.GetTurn().GetRunning() || c.Turn != w.Turns {
		return Result{}, nil
	}
	tx.noteSaved(w, c.Unsaved == "")
	if c.Unsaved != "" {
		tx.addStep("turn", officeID, "%s's files were not saved, so a move would lose this turn's: %s", w.Name, failureText(c.Unsaved))
	}
	if c.NoRequests { // No settlement will come for the requests that the office still counts as in flight, so don't wait.
		tx.writeOffAll(w)
	}
	if c.CutOff != "" {
		w.CutOff, w.Turn.Excused = failureText(c.CutOff), true
		tx.addStep("turn", officeID, "%s was cut off during the turn: %s", w.Name, w.CutOff).on("", w.Id)
	}
	ownDoing := noteSelfInflicted(w, c)
	if c.Failure != "" && accountIsAtFault(w.Turn) {
		tx.pause(PausedByProvider, w.Turn.AccountFault)
	}
	// A turn in which the model refused or looped is not retried, since it would do so again, and its mail counts as delivered. Retrying
	// could end the firm with an infrastructure error, and a sweep would then wrongly discard the run and repeat it.
	refused, looped := w.Turn.Refused, c.Failure != "" && w.Turn.Replies >= prompt.MaxRequests
	halted := w.Turn.Halted
	if c.Failure == "" || refused || looped || halted {
		w.Inbox, w.Turn = w.Inbox[w.Turn.Letters:], nil
		if tx.isInsider(w) {
			tx.insiderRow(w).PastFirstTurn = true
		}
		w.Quiet = slices.DeleteFunc(w.Quiet, func(n uint64) bool { return !slices.Contains(w.Inbox, n) })
		w.Heard = w.Heard || refused || looped // The worker's manager is told below, so no nudge is needed.
		switch {
		case hasLeft(w):
		case refused:
			tx.restateTasks(w)
			tx.notify([]string{w.Manager}, "No answer: "+w.Id, "%s's model refused to go on with their last mail. Put the work another way, or give it to someone else.", tx.label(w.Id))
		case halted:
			tx.notify([]string{w.Manager}, "No answer: "+w.Id,
				"%s's model used up its output on thinking, again and again. Mail them a smaller step, or give the work to someone else.", tx.label(w.Id))
		case looped:
			tx.addStep("turn", officeID, "%s's turn is ended at the limit of %d model requests", w.Name, prompt.MaxRequests).on("", w.Id)
			tx.notify([]string{w.Manager}, "Cut off: "+w.Id, "%s's turn reached the limit of %d steps, and was ended. Mail them to go on, or give the work to someone else.",
				tx.label(w.Id), prompt.MaxRequests)
		}
		if w.Standing == debriefing {
			tx.endDebrief(w)
		} else if w.Turns >= maxTurns {
			tx.addStep("turn", officeID, "%s has reached the limit of %d turns", w.Name, maxTurns)
			tx.notify([]string{w.Manager}, "Out of turns: "+w.Id,
				"%s has had the %d turns that a worker gets, and will not wake again. Give their work to someone else.", tx.label(w.Id), maxTurns)
		}
		return Result{}, nil
	}
	w.Turn.Running = false
	// An attempt that ended for lack of tokens, or through a pause, a host's fault or a rate limit, doesn't count as a failure.
	stopped := tx.spendable(w) <= 0 || w.Turn.Excused || w.Turn.Throttled || w.Blocked != ""
	if !stopped {
		tx.turnFailed(w, failureText(c.Failure), ownDoing)
	}
	return Result{}, nil
}
