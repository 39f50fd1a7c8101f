package netguard

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"holdco/policy"
	"holdco/record"
)

const (
	maxRecordedText = 2048
	maxDestinations = 64 // the most destinations that one record.Dropped event lists
	dropInterval    = time.Second
	// A program that tries to reach a host often makes several lookups and connections. So that these don't each ask for access, a
	// host and port are asked for at most once in askInterval.
	askInterval = 2 * time.Second
)

// recorder passes a link's events and access requests to its hooks. It never drops a decision: a sandbox that is over its rate
// limit for events waits before its next connection, lookup or request.
type recorder struct {
	hooks               Hooks
	metrics             *metrics
	recordRate, askRate *rate.Limiter
	closed              atomic.Bool

	mu      sync.Mutex
	dropped map[string]*record.Dropped // counts since the last report, by the name of the limit
	asked   *lru.Cache[endpoint, time.Time]
}

func newRecorder(g *Guard, h Hooks) *recorder {
	return &recorder{
		hooks: h, metrics: g.metrics, recordRate: g.limits.recordRate.limiter(), askRate: g.limits.askRate.limiter(),
		dropped: map[string]*record.Dropped{}, asked: newCache[endpoint, time.Time](maxRemembered),
	}
}

// decision records d, with the details of the traffic that it was about. It must never block, because Link.Update calls it.
func (r *recorder) decision(d policy.Decision, about record.Traffic) {
	r.writeLimited(r.count(d, about))
}

// writeLimited records an event, and counts its size against the sandbox's rate limit without waiting.
func (r *recorder) writeLimited(d record.Traffic) {
	size := recordOverhead
	d.MapStrings(func(text string) string {
		size += len(text)
		return text
	})
	r.recordRate.ReserveN(time.Now(), min(size, r.recordRate.Burst()))
	r.write(d)
}

// waitForRateLimit waits until the sandbox's events so far are within its rate limit. It reports false if ctx ended first.
func (r *recorder) waitForRateLimit(ctx context.Context) bool { return r.recordRate.Wait(ctx) == nil }

// count adds d to the metrics, and returns the details of its event.
func (r *recorder) count(d policy.Decision, about record.Traffic) record.Traffic {
	r.metrics.decisions.WithLabelValues(about.EventKind, d.Action).Inc()
	about.Decision = new(record.Decision(d))
	about.MapStrings(func(text string) string { return clip(text, maxRecordedText) })
	return about
}

func (r *recorder) write(d record.Detail) {
	if r.hooks.Record != nil && !r.closed.Load() {
		r.hooks.Record(d)
	}
}

// ask files an access request through Hooks.Ask, if d's action is ask.
func (r *recorder) ask(d policy.Decision, host string, port int) {
	if d.Action != policy.Ask || r.hooks.Ask == nil {
		return
	}
	key, now := endpoint{host: host, port: port}, time.Now()
	r.mu.Lock()
	last, _ := r.asked.Get(key)
	fresh := now.Sub(last) >= askInterval
	if fresh {
		r.asked.Add(key, now)
	}
	r.mu.Unlock()
	switch {
	case !fresh:
	case r.askRate.Allow():
		r.hooks.Ask(host, port)
	default:
		r.drop("asks", host, 1)
	}
}

// drop counts n items, such as connections or packets, that were refused for exceeding the named limit. destination is "" if it is not
// known. The counts are recorded once a second.
func (r *recorder) drop(limit, destination string, n int64) {
	r.metrics.dropped.WithLabelValues(limit).Add(float64(n))
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.dropped) == 0 {
		time.AfterFunc(dropInterval, r.reportDrops)
	}
	d := r.dropped[limit]
	if d == nil {
		d = &record.Dropped{Limit: limit, ByDestination: map[string]int64{}}
		r.dropped[limit] = d
	}
	d.Count += n
	destination = clip(destination, maxRecordedText)
	if destination != "" && (d.ByDestination[destination] > 0 || len(d.ByDestination) < maxDestinations) {
		d.ByDestination[destination] += n
	}
}

func (r *recorder) reportDrops() {
	r.mu.Lock()
	all := r.dropped
	r.dropped = map[string]*record.Dropped{}
	r.mu.Unlock()
	for _, d := range all {
		r.write(*d)
	}
}

func (r *recorder) close() {
	r.reportDrops()
	r.closed.Store(true)
}

// clip returns text as valid UTF-8, cut to about limit bytes.
func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
