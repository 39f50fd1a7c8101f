// Package limiter runs on the leading server, and paces the requests to one model by how its provider responds. It knows no rate
// limit in advance, and delays nothing until the provider rejects a request.
package limiter

import (
	"context"
	"sync"
	"time"

	"holdco/internal/rpc"
)

const (
	// Without a Retry-After, the pause doubles from firstPause to maxPause while no request gets through.
	firstPause = time.Second
	maxPause   = time.Minute
	// maxRetryAfter is the longest that one response can pause a model's requests.
	maxRetryAfter = time.Hour
	// After a pause, requests are spaced out by a gap. Each rate-limit pause doubles the gap, and each success cuts it by a tenth.
	firstGap = 100 * time.Millisecond
	maxGap   = 15 * time.Second
	minGap   = 5 * time.Millisecond
)

// Limiter decides when each request to one model may be sent. It is safe for concurrent use.
type Limiter struct {
	// front is a lock, held by the request that is to be sent next. Other requests wait for it in order of arrival.
	front chan struct{}

	mu         sync.Mutex
	until      time.Time // the end of the pause
	last       time.Time // when the last request was admitted
	paused     time.Time // when the last pause began
	pause, gap time.Duration
}

// New returns a limiter that is paused until a time, which may be zero.
func New(until time.Time) *Limiter {
	l := &Limiter{front: make(chan struct{}, 1), until: until}
	if time.Now().Before(until) {
		l.gap = firstGap
	}
	return l
}

// Try admits a request, and reports true, if it may be sent now and no other request is waiting.
func (l *Limiter) Try() bool { return len(l.front) == 0 && l.take() <= 0 }

// Wait returns once a request may be sent, or returns ctx's error.
func (l *Limiter) Wait(ctx context.Context) error {
	select {
	case l.front <- struct{}{}:
		defer func() { <-l.front }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for wait := l.take(); wait > 0; wait = l.take() {
		if !rpc.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
	return nil
}

// take admits a request and returns zero or less, or else returns the least time that the request must wait.
func (l *Limiter) take() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := max(time.Until(l.until), time.Until(l.last.Add(l.gap)))
	if wait <= 0 {
		l.last = time.Now()
	}
	return wait
}

// RateLimited backs off because a request that was sent at the given time met a rate limit. It returns the end of the pause.
func (l *Limiter) RateLimited(sent time.Time, retryAfter time.Duration) time.Time {
	return l.backOff(sent, retryAfter, 2)
}

// Outage is like RateLimited, for a provider that is down. An outage says nothing about the rate limit, so the gap doesn't grow.
func (l *Limiter) Outage(sent time.Time, retryAfter time.Duration) time.Time {
	return l.backOff(sent, retryAfter, 1)
}

// backOff pauses requests for retryAfter or, if that is zero, for twice as long as last time. A request that was sent before
// the last pause began belongs to the same burst of failures, so it doubles nothing, and only its retryAfter counts.
func (l *Limiter) backOff(sent time.Time, retryAfter time.Duration, gapFactor int) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, pause := time.Now(), min(retryAfter, maxRetryAfter)
	if sent.After(l.paused) {
		l.paused, l.pause, l.gap = now, min(max(2*l.pause, firstPause), maxPause), min(max(time.Duration(gapFactor)*l.gap, firstGap), maxGap)
		if pause <= 0 {
			pause = l.pause
		}
	}
	if end := now.Add(pause); end.After(l.until) {
		l.until = end
	}
	return l.until
}

// Succeeded narrows the gap because a request that was sent at the given time succeeded.
func (l *Limiter) Succeeded(sent time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if sent.After(l.paused) {
		l.pause, l.gap = 0, l.gap-l.gap/10
		if l.gap < minGap {
			l.gap = 0
		}
	}
}
