package office

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/office/internal/rows"
)

// This file handles a turn that fails, and a sandbox that keeps dying. A worker that has run commands could have caused or faked such
// a failure, so then only that worker is stopped, and the firm goes on. If the firm later misses its goal, the failure's cause decides
// whether the workers, a provider or the infrastructure gets the blame.

// noteSelfInflicted reports whether a worker caused its own turn's failure. A worker whose model has never replied has run no command, and
// so is never the cause. If the worker is the cause, the provider's last error is discarded, since the worker's shell may have provoked it.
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
		// The provider rejected the request and would probably do so again, so the turn gets only one retry. It gets more if the model
		// replied first, since the next request will then differ, or after a 5xx status, which one garbled reply can cause.
		if t.Failures < maxAttempts && (t.Failures < 2 || t.Replies > 0 || t.ProviderStatus >= 500) {
			tx.retryTurn(w, t.Failures, t.ProviderFailure)
			return
		}
		t.Failures, t.OwnFailures = 0, 0
		tx.blockForProvider(w, "its provider keeps refusing its request. "+t.ProviderFailure)
	case t.Failures < maxAttempts:
		if !ownDoing && !tx.banExplains(w, failure) {
			t.Failure = failure
		}
		tx.retryTurn(w, t.Failures, failure)
	case t.OwnFailures == t.Failures:
		tx.stopSelfInflicted(w, "its harness keeps being ended from inside its sandbox: "+failure)
	case w.Standing == debriefing || tx.banExplains(w, failure):
		tx.stopFailingWorker(w, "its turn keeps failing: "+failure)
	case w.AnsweredAt == nil: // The worker has run no command yet, so the fault must lie with the firm's setup.
		why := fmt.Sprintf("%s's turn failed %d times: %s", w.Name, t.Failures, failure)
		tx.noteInsiderFault(w, why)
		tx.end(OutcomeInfrastructure, why)
	default:
		// With this flag set, the infrastructure is blamed if the firm misses its goal. It is not set for the operative, who doesn't work
		// toward that goal.
		w.BlockedUnexplained = !w.Operative
		why := "its turn keeps failing, and whether by its own doing is unknown: " + failure
		tx.noteInsiderFault(w, w.Name+" was stopped: "+why)
		tx.stopFailingWorker(w, why)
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
	tx.block(w, why)
}

func (tx *txn) stopSelfInflicted(w *rows.Worker, why string) {
	w.BlockedByItself = w.BlockedByItself || w.Blocked == ""
	tx.noteCutShort(w)
	tx.stopFailingWorker(w, why)
}
