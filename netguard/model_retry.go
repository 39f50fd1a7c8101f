package netguard

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"holdco/internal/models"
	"holdco/internal/rpc"
	"holdco/netguard/internal/inference"
)

// This file is the only place where a worker's model request is retried. Harnesses give up after a few failures, each in its own
// way, and don't coordinate with each other. So if there is a Meter to throttle the attempts, netguard hides temporary failures
// from the guest: it keeps the guest's request open and sends it again.

const (
	// minRetryDelay prevents a busy loop of retries, whatever the Meter does.
	minRetryDelay = 100 * time.Millisecond
	maxRetryAfter = 24 * time.Hour
	// maxLimitedAttempts bounds the failed attempts that cost tokens, or whose failure the request itself may have caused. Other
	// failures, such as rate limits, are retried until holdTimeout.
	maxLimitedAttempts = 3
)

// modelRequest is a guest's request to a model, across all of its attempts.
type modelRequest struct {
	*exchange
	request *inference.Request
	// holdCtx ends when netguard must stop retrying and answer the guest.
	holdCtx         context.Context
	limitedAttempts int  // the attempts so far that count toward maxLimitedAttempts
	noRetry         bool // set if no further attempt may be made
	// These flags say which parts of a stream the guest has been sent. A retry is possible only until sentContent is set.
	sentHeader, sentOpening, sentContent bool
	guestGone                            bool // set once the guest has stopped reading
}

// sendWithRetries sends an allowed model request until no retry is due. Each attempt is admitted, settled and recorded
// separately.
func (x *exchange) sendWithRetries(request *inference.Request) {
	holdCtx, cancel := context.WithTimeout(x.r.Context(), x.link.guard.limits.holdTimeout)
	defer cancel()
	defer context.AfterFunc(x.ctx, cancel)()
	call := &modelRequest{exchange: x, request: request, holdCtx: holdCtx}
	for about := x.about; ; {
		x.about = about
		a := call.newAttempt()
		a.run()
		if a.retryIn == 0 {
			return
		}
		if !rpc.Sleep(holdCtx, a.retryIn) {
			call.sendError(throttledReply(a.reply.Status(a.status), a.reply.Failure))
			return
		}
	}
}

func (c *modelRequest) newAttempt() *attempt {
	return &attempt{
		modelRequest: c, id: rand.Text(), reply: c.request.NewReply(),
		answered: make(chan struct{}), settling: make(chan struct{}), contextRecorded: make(chan struct{}),
	}
}

// throttledReply is the error for a request that was retried for too long. status and words are the HTTP status and error message
// of the provider's last reply, if there was one.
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

// sendError sends the guest an error, as an event if its stream has begun. The clients of all three protocols understand that
// event.
func (c *modelRequest) sendError(n *errorReply) {
	if !c.sentHeader {
		n.write(c.w, c.r)
		return
	}
	data, _ := json.Marshal(jsonObject{"type": "error", "message": n.text, "error": n.object()})
	c.writeEvent(fmt.Appendf(nil, "event: error\ndata: %s\n\n", data))
}

func (c *attempt) awaitAdmission(meter Meter) error {
	for {
		// Admit is not cancelled if the guest hangs up. A cancelled call might still reserve the estimated tokens, and nothing would
		// then settle the request and give them back.
		ctx, cancel := context.WithTimeout(c.link.ctx, settleTimeout)
		err := meter.Admit(ctx, c.id, c.request.Estimate, c.request.OutputLimit)
		cancel()
		if !errors.Is(err, ErrThrottled) || c.holdCtx.Err() != nil {
			return err
		}
		time.Sleep(minRetryDelay)
	}
}

// planRetry sets retryIn if an attempt that ended with u should be retried. It sets u.Throttled if the Meter is to delay the
// retry.
func (c *attempt) planRetry(u *Usage) {
	if c.link.hooks.Meter == nil || c.noRetry || c.sentContent || u.Kind != models.Outage && (u.Kind != "" || !c.reply.IllFormed(u.Status)) {
		return
	}
	// A 500 may be caused by this request alone, so it must not throttle the other requests to the model.
	ownFault := u.Kind == "" || u.Status == http.StatusInternalServerError && c.retryAfter == 0
	if !ownFault && u.Input+u.CacheWrite+u.CacheRead+u.Output == 0 {
		u.Throttled, u.RetryAfter, c.retryIn = true, c.retryAfter, minRetryDelay
	} else if c.limitedAttempts++; c.limitedAttempts < maxLimitedAttempts {
		c.retryIn = max(c.retryAfter, time.Duration(c.limitedAttempts)*c.link.guard.limits.retryStep)
	}
}

// retryAfter reads a Retry-After header of seconds or a date, and returns 0 for anything else. A date is compared with the
// reply's own Date, because the provider's clock may differ from the host's.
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
