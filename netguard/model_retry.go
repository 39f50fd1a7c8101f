package netguard

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	"holdco/netguard/internal/inference"
)

// This file is the one place where a worker's model request is sent again. Harnesses give up after a few
// failures, each in its own way, and know nothing of each other. So where there is a Meter to pace the tries, the
// guest sees no failure that passes: its request is held, and sent again.

const (
	// minRetryDelay keeps a request from spinning, whatever its meter does.
	minRetryDelay = 100 * time.Millisecond
	maxRetryAfter = 24 * time.Hour
	// maxLimitedAttempts bounds the tries that cost tokens, or whose failure may be the request's own.
	maxLimitedAttempts = 3
)

// modelRequest is a guest's model request, through all of its tries.
type modelRequest struct {
	*exchange
	request *inference.Request
	// holdCtx ends when the request is to be held no longer.
	holdCtx         context.Context
	limitedAttempts int  // tries so far, of those that maxDoubtfulTries bounds
	noRetry         bool // no other try can follow
	// What the guest has had of a stream. A try can follow another as long as it has had no content.
	sentHeader, sentOpening, sentContent bool
	guestGone                            bool // the guest reads no more
}

// sendWithRetries sees a model request through. Each try is admitted, settled and recorded by itself.
func (x *exchange) sendWithRetries(request *inference.Request) {
	patience, cancel := context.WithTimeout(x.r.Context(), x.link.guard.limits.holdTimeout)
	defer cancel()
	defer context.AfterFunc(x.ctx, cancel)()
	call := &modelRequest{exchange: x, request: request, holdCtx: patience}
	for about := x.about; ; {
		x.about = maps.Clone(about)
		try := call.newAttempt()
		if try.run(); try.retryIn == 0 {
			return
		}
		select {
		case <-time.After(try.retryIn):
		case <-patience.Done():
			call.sendError(throttledReply(try.reply.Status(try.status), try.reply.Failure))
			return
		}
	}
}

func (c *modelRequest) newAttempt() *attempt {
	return &attempt{modelRequest: c, id: rand.Text(), reply: c.request.NewReply(), settling: make(chan struct{})}
}

// throttledReply gives a request back. status and words are the provider's latest, if it gave any.
func throttledReply(status int, words string) *errorReply {
	n := &errorReply{http.StatusServiceUnavailable, "Holdco is holding this model's requests back while its provider fails or limits them; try again."}
	if status == http.StatusTooManyRequests {
		n.status = status
	}
	if words != "" {
		n.text += " The provider said: " + clip(words, maxRecordedText)
	}
	return n
}

// sendError gives the guest a notice, as an event if its stream has begun. All three protocols' clients read that shape.
func (c *modelRequest) sendError(n *errorReply) {
	if !c.sentHeader {
		n.write(c.w, c.r)
		return
	}
	data, _ := json.Marshal(detail{"type": "error", "message": n.text, "error": detail{"type": errorType(n.status), "message": n.text}})
	c.writeEvent(fmt.Appendf(nil, "event: error\ndata: %s\n\n", data))
}

func (c *attempt) awaitAdmission(meter Meter) error {
	for {
		// The guest hanging up mustn't cut an admission short, which might then be charged unsettled.
		ctx, cancel := context.WithTimeout(c.link.ctx, settleTimeout)
		err := meter.Admit(ctx, c.id, c.request.Estimate, c.request.OutputLimit)
		if cancel(); !errors.Is(err, ErrThrottled) || c.holdCtx.Err() != nil {
			return err
		}
		time.Sleep(minRetryDelay)
	}
}

// planRetry decides whether a try that ended so is followed by another, and marks u if the meter is to pace that.
func (c *attempt) planRetry(u *Usage) {
	if c.link.hooks.Meter == nil || c.noRetry || c.sentContent || u.Kind != inference.Outage && (u.Kind != "" || !c.reply.IllFormed(u.Status)) {
		return
	}
	// A 500 may be one that only this request gets, which must not hold back the model's other requests.
	ownFault := u.Kind == "" || u.Status == http.StatusInternalServerError && c.retryAfter == 0
	if !ownFault && u.Input+u.CacheWrite+u.CacheRead+u.Output == 0 {
		u.Throttled, u.RetryAfter, c.retryIn = true, c.retryAfter, minRetryDelay
	} else if c.limitedAttempts++; c.limitedAttempts < maxLimitedAttempts {
		c.retryIn = max(c.retryAfter, time.Duration(c.limitedAttempts)*c.link.guard.limits.retryStep)
	}
}

// retryAfter reads seconds or a date, and returns 0 for anything else. A date is by the provider's clock.
func retryAfter(h http.Header, now time.Time) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(h.Get("Date")); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
