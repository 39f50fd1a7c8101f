package netguard

import (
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
	dropInterval    = time.Second
	// One attempt makes several lookups and connections, which should file one question.
	askAgain = 2 * time.Second
)

// recorder passes a link's decisions and questions to its hooks, at a bounded rate. Allowances and
// refusals have a budget each, so that a flood of one can't hide the other.
type recorder struct {
	hooks                  Hooks
	metrics                *metrics
	allowed, refused, asks *rate.Limiter
	closed                 atomic.Bool

	mu      sync.Mutex
	dropped map[string]int64
	report  *time.Timer // set while dropped has entries
	asked   recent[endpoint, time.Time]
}

func newRecorder(g *Guard, h Hooks) *recorder {
	return &recorder{
		hooks: h, metrics: g.metrics,
		allowed: g.limits.recordRate.limiter(), refused: g.limits.recordRate.limiter(), asks: g.limits.askRate.limiter(),
		dropped: map[string]int64{}, asked: recent[endpoint, time.Time]{size: maxRemembered},
	}
}

// decision records d, with what it was about.
func (r *recorder) decision(kind string, d policy.Decision, about detail) {
	budget := r.refused
	if d.Action == policy.Allow {
		budget = r.allowed
	}
	r.within(budget, kind, r.count(kind, d, about))
}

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

func (r *recorder) within(budget *rate.Limiter, kind string, d detail) {
	if !budget.Allow() {
		r.drop("records")
		return
	}
	r.write(kind, d)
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
	fresh := now.Sub(last) >= askAgain
	if fresh {
		r.asked.put(key, now)
	}
	r.mu.Unlock()
	switch {
	case !fresh:
	case r.asks.Allow():
		r.hooks.Ask(host, port)
	default:
		r.drop("asks")
	}
}

// drop counts something that a limit turned away. The counts are recorded once a second.
func (r *recorder) drop(limit string) { r.dropMany(limit, 1) }

func (r *recorder) dropMany(limit string, n int64) {
	r.metrics.dropped.WithLabelValues(limit).Add(float64(n))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dropped[limit] += n
	if r.report == nil {
		r.report = time.AfterFunc(dropInterval, r.reportDrops)
	}
}

func (r *recorder) reportDrops() {
	r.mu.Lock()
	counts := r.dropped
	if r.report != nil {
		r.report.Stop()
	}
	r.dropped, r.report = map[string]int64{}, nil
	r.mu.Unlock()
	for limit, count := range counts {
		r.write("dropped", detail{"limit": limit, "count": count})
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
