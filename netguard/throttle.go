package netguard

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"time"

	"holdco/netguard/internal/inference"
)

const (
	// leastRetry keeps a request from spinning while its meter can't be told of the provider's answers.
	leastRetry    = 100 * time.Millisecond
	maxRetryAfter = 24 * time.Hour
)

var stillThrottled = &notice{http.StatusTooManyRequests, "Holdco is holding this model's requests back for its provider's rate limit; try again."}

// meter sees a model request through a provider's rate limit. Harnesses give up after a few 429s, each
// in its own way, so where there is a Meter to pace them, the guest sees none: its request is held, and
// sent again. Each try is admitted, settled and recorded by itself.
func (x *exchange) meter(request *inference.Request) {
	patience, cancel := context.WithTimeout(x.r.Context(), x.link.guard.limits.throttled)
	defer cancel()
	defer context.AfterFunc(x.ctx, cancel)()
	for about := x.about; ; {
		x.about = maps.Clone(about)
		c := &completion{exchange: x, id: rand.Text(), request: request, reply: request.NewReply(), patience: patience}
		if c.run(); !c.throttled {
			return
		}
		select {
		case <-time.After(max(c.retryAfter, leastRetry)):
		case <-patience.Done():
			stillThrottled.write(x.w, x.r)
			return
		}
	}
}

func (c *completion) awaitAdmission(meter Meter) error {
	for {
		// The guest hanging up mustn't cut an admission short, which might then be charged unsettled.
		ctx, cancel := context.WithTimeout(c.link.ctx, settleTimeout)
		err := meter.Admit(ctx, c.id, c.request.Input+c.request.Output)
		if cancel(); !errors.Is(err, ErrThrottled) || c.patience.Err() != nil {
			return err
		}
	}
}

// noteThrottling tells a rate limit from the other 429s, such as that for an empty account.
func (c *completion) noteThrottling(reply *http.Response) {
	if c.link.hooks.Meter != nil && c.status == http.StatusTooManyRequests && c.reply.Kind(c.status, false) == inference.Outage {
		c.throttled, c.retryAfter = true, retryAfter(reply.Header, time.Now())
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
