package office

import (
	"fmt"
	"slices"
	"time"

	"holdco/office/internal/rows"
)

// This file keeps a provider's rate limit from counting against a firm.

// maxThrottled is how long a turn gets nothing but 429s before the operator has to look. Some limits
// never pass, such as one below the size of a single request.
const maxThrottled = 6 * time.Hour

// Throttle reports that a worker's request waits for its model's limiter. Its admission ends that.
type Throttle struct{ Worker string }

func (c Throttle) apply(b *books) (Result, error) {
	if w := b.worker(c.Worker); !b.ended() && w.GetTurn().GetRunning() {
		w.Turn.Throttled = true
	}
	return Result{}, nil
}

// throttled returns a worker whose turn waits for a rate limit, or nil.
func (b *books) throttled() *rows.Worker {
	workers := b.workers()
	if i := slices.IndexFunc(workers, func(w *rows.Worker) bool { return w.Turn.GetRunning() && w.Turn.Throttled }); i >= 0 {
		return workers[i]
	}
	return nil
}

// noteThrottling follows each settlement of a worker that is still at work.
func (b *books) noteThrottling(w *rows.Worker, turnedAway bool, failure string) {
	t, model := w.Turn, b.roleOf(w).model
	switch {
	case !t.GetRunning():
	case !turnedAway:
		t.LimitedSince = nil
	case t.LimitedSince == nil:
		if t.Throttled, t.LimitedSince = true, b.stamp(); !w.EverThrottled {
			w.EverThrottled = true
			b.step("provider", officeID, "%s is throttled on %s, and the firm's clock stands still for each such wait: %s", w.Name, model, failure).on("", w.Id)
		}
	case b.now.Sub(t.LimitedSince.AsTime()) < maxThrottled:
		t.Throttled = true
	default:
		t.LimitedSince = nil
		b.pause(PausedByProvider, fmt.Sprintf("%s has turned away each of %s's requests for %s; raise the account's rate limit. %s", model.Host, w.Name, span(maxThrottled), failure))
	}
}
