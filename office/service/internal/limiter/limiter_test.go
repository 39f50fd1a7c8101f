package limiter

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

// waited sends one request through the limiter, and returns how long it had to wait. It then advances the clock by a nanosecond, so
// that later requests count as sent after this one.
func waited(t *testing.T, l *Limiter) time.Duration {
	t.Helper()
	began := time.Now()
	if err := l.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer time.Sleep(time.Nanosecond)
	return time.Since(began)
}

func TestPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(time.Time{})
		if wait := waited(t, l) + waited(t, l); wait != 0 {
			t.Errorf("before any 429, requests waited %s", wait)
		}
		for _, c := range []struct{ retryAfter, want time.Duration }{
			{0, time.Second}, {0, 2 * time.Second}, {0, 4 * time.Second}, {90 * time.Second, 90 * time.Second}, {100 * time.Hour, time.Hour},
		} {
			went := time.Now()
			for range 20 { // Requests that were sent together and all rejected must lengthen the pause only once.
				l.RateLimited(went, c.retryAfter)
			}
			if got := waited(t, l); got != c.want {
				t.Errorf("with Retry-After %s, the pause is %s, not %s", c.retryAfter, got, c.want)
			}
		}
		for range 100 {
			waited(t, l)
			l.Succeeded(time.Now())
		}
		if wait := waited(t, l); wait != 0 {
			t.Errorf("after 100 successes, a request waited %s", wait)
		}
	})
}

func TestANewLeaderKeepsThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(time.Now().Add(time.Minute))
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		if l.Try() || l.Wait(ctx) == nil || waited(t, l) != 40*time.Second {
			t.Error("a request went before the pause had ended")
		}
	})
}

// Without the limiter, these 200 workers would send 100 requests a second to a provider that accepts 5.
func TestACrowdSettlesNearTheProvidersRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const span = 10 * time.Minute
		ctx, cancel := context.WithTimeout(t.Context(), span)
		defer cancel()
		l, provider := New(time.Time{}), rate.NewLimiter(5, 20)
		var mu sync.Mutex
		var workers sync.WaitGroup
		served, refused := map[int]int{}, 0
		for worker := range 200 {
			workers.Go(func() {
				for ctx.Err() == nil && l.Wait(ctx) == nil {
					went, allowed := time.Now(), provider.Allow()
					if allowed {
						time.Sleep(2 * time.Second)
						l.Succeeded(went)
					} else {
						time.Sleep(50 * time.Millisecond)
						l.RateLimited(went, time.Second)
					}
					mu.Lock()
					if allowed {
						served[worker]++
					} else {
						refused++
					}
					mu.Unlock()
				}
			})
		}
		workers.Wait()
		total := 0
		for _, n := range served {
			total += n
		}
		t.Logf("%d served, %d refused", total, refused)
		if most := 5 * int(span.Seconds()); total < most*8/10 || refused > total/4 || len(served) != 200 {
			t.Errorf("of at most %d, %d were served, for %d workers, and %d refused", most, total, len(served), refused)
		}
	})
}

func TestRequestsAreSoonAtFullSpeedAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(time.Time{})
		for range 10 {
			waited(t, l)
			l.Outage(time.Now(), 0)
		}
		if pause, gap := waited(t, l), waited(t, l); pause < maxPause-time.Second || gap > firstGap {
			t.Errorf("the last pause is %s, and the gap after it %s", pause, gap)
		}
	})
}
