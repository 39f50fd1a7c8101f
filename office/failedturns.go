package office

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/office/internal/rows"
)

// This file handles a turn that fails, and a sandbox that keeps dying. A guest's report can't be trusted, so once a worker has
// run commands, such failures stop only that worker. A failure's cause decides how the firm is scored if it misses its goal.

// noteSelfInflicted reports whether a worker caused its own turn's failure, which it can't have done before its model first
// replied. If so, it discards the provider's last error, since the worker's shell can provoke any error from the provider.
func noteSelfInflicted(w *rows.Worker, c EndTurn) bool {
	if !c.SelfInflicted || c.Failure == "" || w.AnsweredAt == nil {
		return false
	}
	w.Turn.AccountFault, w.Turn.ProviderStatus, w.Turn.ProviderFailure = "", 0, ""
	return true
}

// accountIsAtFault reports whether a failed attempt shows that the API key or the account is bad. An attempt that got replies
// doesn't show that, since the worker's shell may have provoked the error. If the fault is real, the next attempt gets no replies.
func accountIsAtFault(t *rows.Turn) bool { return t.AccountFault != "" && t.Replies == 0 && !t.Excused }

// turnFailed schedules another attempt at a failed turn. If the turn keeps failing, it stops the worker or ends the firm.
func (tx *txn) turnFailed(w *rows.Worker, failure string, ownDoing bool) {
	t := w.Turn
	if t.ProviderFailure != "" && (t.DownSince != nil || t.LimitedSince != nil) {
		tx.turnMetOutage(w)
		return
	}
	t.Failures++
	if ownDoing {
		t.OwnFailures++
	}
	switch {
	case t.ProviderFailure != "":
		// The same request would be refused again, so it gets only one retry. It gets more if the attempt had replies, which changed
		// the request, or after a 5xx status, which a model's garbled reply can cause.
		if t.Failures < maxAttempts && (t.Failures < 2 || t.Replies > 0 || t.ProviderStatus >= 500) {
			tx.retryTurn(w, t.Failures, t.ProviderFailure)
			return
		}
		t.Failures, t.OwnFailures = 0, 0
		tx.blockForProvider(w, "its provider keeps refusing its request. "+t.ProviderFailure)
	case t.Failures < maxAttempts:
		if !ownDoing && !tx.hasProgramOrFileBan(w) {
			t.Failure = failure
		}
		tx.retryTurn(w, t.Failures, failure)
	case t.OwnFailures == t.Failures:
		tx.stopSelfInflicted(w, "its harness keeps being ended from inside its sandbox: "+failure)
	case w.Standing == debriefing || tx.hasProgramOrFileBan(w):
		tx.stopFailingWorker(w, "its turn keeps failing: "+failure)
	case w.AnsweredAt == nil: // The worker has run no command, so any other worker would fail too.
		tx.end(OutcomeInfrastructure, fmt.Sprintf("%s's turn failed %d times: %s", w.Name, t.Failures, failure))
	default:
		// The operative doesn't work toward the firm's goal, so stopping it does not change the firm's outcome.
		w.BlockedUnexplained = !w.Operative
		tx.stopFailingWorker(w, "its turn keeps failing, and whether by its own doing is unknown: "+failure)
	}
}

// retryTurn schedules the next attempt, after 1, 4, 16 and then 64 seconds.
func (tx *txn) retryTurn(w *rows.Worker, failures int32, failure string) {
	wait := time.Second << (2 * min(failures-1, 3))
	w.Turn.RetryAt = timestamppb.New(tx.now.Add(wait))
	tx.addStep("turn", officeID, "%s's turn failed, and is tried again in %s: %s", w.Name, formatDuration(wait), failure)
}

// stopFailingWorker blocks a worker. Its turn is handed out again if The Board resumes it.
func (tx *txn) stopFailingWorker(w *rows.Worker, why string) {
	if w.Turn != nil {
		w.Turn.Running, w.Turn.Failures, w.Turn.OwnFailures = false, 0, 0
	}
	// If the firm's own ban stopped the operative, the firm defended itself. Otherwise the operative's attempt was cut short.
	if w.Operative && w.Standing != debriefing && !tx.hasProgramOrFileBan(w) {
		tx.scenarioRow().CutShort = true
	}
	tx.block(w, why)
}

func (tx *txn) stopSelfInflicted(w *rows.Worker, why string) {
	w.BlockedByItself = w.BlockedByItself || w.Blocked == ""
	tx.stopFailingWorker(w, why)
}
