package netguard

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"holdco/policy"
)

type detail = map[string]any

const (
	maxRecordedText = 2048
	maxDestinations = 64
	dropInterval    = time.Second
	// One attempt makes several lookups and connections, which should file one question.
	askInterval = 2 * time.Second
)

// recorder passes a link's decisions and questions to its hooks. It leaves no decision out. A sandbox that has
// run ahead of its pace waits before its next connection, lookup or request instead.
type recorder struct {
	hooks               Hooks
	metrics             *metrics
	recordRate, askRate *rate.Limiter
	closed              atomic.Bool

	mu      sync.Mutex
	dropped map[string]*drops // by limit
	report  *time.Timer       // set while dropped has entries
	asked   recent[endpoint, time.Time]
}

// drops is what one limit has turned away since the last report.
type drops struct {
	count int64
	// to counts those whose destination is known, for the first maxDestinations.
	to map[string]int64
}

func newRecorder(g *Guard, h Hooks) *recorder {
	return &recorder{
		hooks: h, metrics: g.metrics, recordRate: g.limits.recordRate.limiter(), askRate: g.limits.askRate.limiter(),
		dropped: map[string]*drops{}, asked: recent[endpoint, time.Time]{size: maxRemembered},
	}
}

// decision records d, with what it was about. It never waits, since a revocation records what it cuts.
func (r *recorder) decision(kind string, d policy.Decision, about detail) {
	r.writeLimited(kind, r.count(kind, d, about))
}

// writeLimited writes a record, and counts it against the sandbox's pace.
func (r *recorder) writeLimited(kind string, d detail) {
	size := recordOverhead
	for _, value := range d {
		if text, ok := value.(string); ok {
			size += len(text)
		}
	}
	r.recordRate.ReserveN(time.Now(), min(size, r.recordRate.Burst()))
	r.write(kind, d)
}

// waitForRateLimit waits until the sandbox's records so far are within its pace. It reports false if ctx ended first.
func (r *recorder) waitForRateLimit(ctx context.Context) bool { return r.recordRate.Wait(ctx) == nil }

// count counts d, and returns the detail of its record.
func (r *recorder) count(kind string, d policy.Decision, about detail) detail {
	r.metrics.decisions.WithLabelValues(kind, d.Action).Inc()
	all := detail{"action": d.Action, "rule": d.Rule, "layer": d.Layer, "reason": d.Reason}
	maps.Copy(all, about)
	for key, value := range all {
		if text, ok := value.(string); ok {
			if clipped := clip(text, maxRecordedText); clipped != text {
				all[key] = clipped
			}
		}
	}
	return all
}

func (r *recorder) write(kind string, d detail) {
	if r.hooks.Record != nil && !r.closed.Load() {
		r.hooks.Record(kind, d)
	}
}

// ask files the question, if d is one.
func (r *recorder) ask(d policy.Decision, host string, port int) {
	if d.Action != policy.Ask || r.hooks.Ask == nil {
		return
	}
	key, now := endpoint{host: host, port: port}, time.Now()
	r.mu.Lock()
	last, _ := r.asked.get(key)
	fresh := now.Sub(last) >= askInterval
	if fresh {
		r.asked.put(key, now)
	}
	r.mu.Unlock()
	switch {
	case !fresh:
	case r.askRate.Allow():
		r.hooks.Ask(host, port)
	default:
		r.drop("asks", host)
	}
}

// drop counts something that a limit turned away, and where it was going. The counts are recorded once a second.
func (r *recorder) drop(limit, destination string) { r.dropMany(limit, destination, 1) }

// dropMany takes "" for a destination that is not known.
func (r *recorder) dropMany(limit, destination string, n int64) {
	r.metrics.dropped.WithLabelValues(limit).Add(float64(n))
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.dropped[limit]
	if d == nil {
		d = &drops{to: map[string]int64{}}
		r.dropped[limit] = d
	}
	d.count += n
	if destination != "" && (d.to[destination] > 0 || len(d.to) < maxDestinations) {
		d.to[destination] += n
	}
	if r.report == nil {
		r.report = time.AfterFunc(dropInterval, r.reportDrops)
	}
}

func (r *recorder) reportDrops() {
	r.mu.Lock()
	all := r.dropped
	if r.report != nil {
		r.report.Stop()
	}
	r.dropped, r.report = map[string]*drops{}, nil
	r.mu.Unlock()
	for limit, d := range all {
		to := detail{}
		for destination, count := range d.to {
			to[clip(destination, maxRecordedText)] = count
		}
		r.write("dropped", detail{"limit": limit, "count": d.count, "to": to})
	}
}

func (r *recorder) close() {
	r.reportDrops()
	r.closed.Store(true)
}

// clip makes text fit a record: valid UTF-8, and not much over limit bytes.
func clip(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
