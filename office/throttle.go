package office

import (
	"fmt"
	"slices"
	"time"

	"holdco/internal/models"
	"holdco/office/internal/rows"
)

// This file keeps a wait for a provider's rate limit or outage from counting against a firm.

const (
	// maxThrottled is how long a turn may get nothing but rate-limit errors before the firm is paused for the operator. Waiting never gets
	// past some limits, such as a limit below the size of a single request.
	maxThrottled = 6 * time.Hour
	// maxOutage is how long any other temporary failure of a provider may last before the firm is paused.
	maxOutage = 15 * time.Minute
	// maxUnreachable replaces maxOutage for a server that the firm has never reached, whose address is probably wrong.
	maxUnreachable = 10 * time.Second
)

// Throttle reports that a worker's model request is waiting in the servers' rate limiter. The wait ends with its AdmitModel.
type Throttle struct{ Worker string }

func (c Throttle) apply(tx *txn) (Result, error) {
	if w := tx.worker(c.Worker); !tx.ended() && w.GetTurn().GetRunning() {
		w.Turn.Throttled = true
	}
	return Result{}, nil
}

// throttled returns a worker whose turn waits for its provider, or nil.
func (tx *txn) throttled() *rows.Worker {
	return tx.firstWorker(func(w *rows.Worker) bool { return w.Turn.GetThrottled() && (w.Turn.Running || w.Turn.RetryAt != nil) })
}

// waitsFor says what a throttled worker waits for.
func (tx *txn) waitsFor(w *rows.Worker) string {
	if w.Turn.DownSince != nil {
		return w.Name + " waits for the end of an outage of " + tx.roleOf(w).Model.String()
	}
	return w.Name + " waits for the rate limit on " + tx.roleOf(w).Model.String()
}

// noteWaiting runs after each settlement, and tracks whether the worker's turn is waiting for a rate limit or an outage.
func (tx *txn) noteWaiting(w *rows.Worker, c SettleModel, failure string) {
	t := w.Turn
	if !t.GetRunning() {
		return
	}
	t.Throttled = c.Throttled
	const paymentRequired, tooManyRequests = 402, 429
	// An empty Kind counts as a rate limit too: agents of the first release send no Kind, and set Throttled only after a 429.
	limit := c.Status == tooManyRequests || c.Status == paymentRequired || c.Kind == ""
	switch {
	case !c.Throttled && c.Kind != models.Outage:
		t.LimitedSince, t.DownSince = nil, nil
	case limit:
		t.DownSince = nil
		tx.noteRateLimit(w, failureText(c.Failure))
	default:
		tx.noteOutage(w, c.Status, failure)
	}
}

func (tx *txn) noteRateLimit(w *rows.Worker, failure string) {
	t, model := w.Turn, tx.roleOf(w).Model
	if t.LimitedSince == nil {
		t.LimitedSince = tx.timestamp()
	}
	if !w.EverThrottled {
		w.EverThrottled = true
		tx.addStep("provider", officeID, "%s is throttled on %s, and the firm's clock stands still for each such wait: %s", w.Name, model, failure).on("", w.Id)
	}
	if tx.now.Sub(t.LimitedSince.AsTime()) >= maxThrottled {
		tx.pause(PausedByProvider, fmt.Sprintf("%s has turned away each of %s's requests for %s; raise the account's rate limit. %s", model.Host, w.Name, formatDuration(maxThrottled), failure))
	}
}

func (tx *txn) noteOutage(w *rows.Worker, status int, failure string) {
	t, model := w.Turn, tx.roleOf(w).Model
	if t.DownSince == nil {
		t.DownSince = tx.timestamp()
		if t.Throttled {
			tx.addStep("provider", officeID, "%s, and the firm's clock stands still: %s", tx.waitsFor(w), failure).on("", w.Id)
		}
	}
	reached := slices.ContainsFunc(tx.workers(), func(other *rows.Worker) bool { return other.Output > 0 && tx.sameModel(w, other) })
	switch down := tx.now.Sub(t.DownSince.AsTime()); {
	case status == 0 && !reached && down >= maxUnreachable:
		tx.pause(PausedByProvider, fmt.Sprintf("%s can't be reached: %s. Check its address and its certificate, and that it runs", model.Endpoint, failure))
	case down < maxOutage:
	case tx.failsAlone(w):
		tx.blockForProvider(w, "its provider keeps failing on its request. "+failure)
	default:
		tx.pause(PausedByProvider, fmt.Sprintf("%s has failed for %s; resume once it is back. %s", model.Host, formatDuration(maxOutage), failure))
	}
}

// failsAlone reports whether an outage should stop only this worker, and not pause the firm. That is so if the same model has lately
// answered other workers, which suggests that this worker's request is the cause. It is also so for the operative's debriefing, which
// isn't worth pausing a firm for.
func (tx *txn) failsAlone(w *rows.Worker) bool {
	since := w.Turn.DownSince.AsTime()
	halfway := since.Add(tx.now.Sub(since) / 2)
	return w.Standing == debriefing || slices.ContainsFunc(tx.workers(), func(other *rows.Worker) bool {
		return other.AnsweredAt.AsTime().After(halfway) && other.Turn.GetDownSince() == nil && tx.sameModel(w, other)
	})
}

// turnMetOutage retries an attempt that an outage ended, for example by breaking a stream. The firm's clock is stopped until the next
// attempt. After maxAttempts outages with no reply between them, it stops the worker instead if failsAlone says so.
func (tx *txn) turnMetOutage(w *rows.Worker) {
	t := w.Turn
	t.Outages++
	if t.Outages >= maxAttempts && t.DownSince != nil && tx.failsAlone(w) {
		tx.blockForProvider(w, "its provider keeps failing on its request. "+t.ProviderFailure)
		return
	}
	t.Throttled = true
	tx.retryTurn(w, t.Outages, t.ProviderFailure)
}
