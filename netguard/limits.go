package netguard

import (
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// limits bound what one sandbox can cost its host. They are far above what a build or a crawl needs.
type limits struct {
	connections, requests, lookups, modelRequests int64 // at once
	modelBytes                                    int64 // of model requests, held at once

	connectRate, lookupRate, modelRate, askRate rateLimit
	recordRate                                  rateLimit // bytes a second, of decisions and transfers
	packetRate                                  rateLimit // records a second of packets that capture rejected
	transcriptRate                              rateLimit // bytes a second

	openingTimeout    time.Duration // for a client's first message, and for its TLS handshake
	refusalTimeout    time.Duration // for the first bytes of a client that, without them, is refused
	halfOpenTimeout   time.Duration // of silence, once one side has finished
	abandonedTimeout  time.Duration // for which a reply is read on, for its usage, once the guest has hung up
	eventWriteTimeout time.Duration // for a guest to take an event of a model's stream
	holdTimeout       time.Duration // that a model request is sent again and again; less than any harness waits for a reply
	retryStep         time.Duration // more before each try that the meter doesn't pace
	renewInterval     time.Duration // between the words to the meter that a model request still runs
}

type rateLimit struct {
	perSecond rate.Limit
	burst     int
}

func (p rateLimit) limiter() *rate.Limiter { return rate.NewLimiter(p.perSecond, p.burst) }

var defaultLimits = limits{
	connections: 1024, requests: 1024, lookups: 256, modelRequests: 32, modelBytes: 96 << 20,
	connectRate: rateLimit{1000, 10_000}, lookupRate: rateLimit{500, 5000}, modelRate: rateLimit{50, 1000}, askRate: rateLimit{1, 60},
	recordRate: rateLimit{512 << 10, 64 << 20}, packetRate: rateLimit{10, 1000}, transcriptRate: rateLimit{256 << 10, 64 << 20},
	openingTimeout: 30 * time.Second, refusalTimeout: time.Second, halfOpenTimeout: 2 * time.Minute,
	abandonedTimeout: 2 * time.Hour, eventWriteTimeout: 30 * time.Second, holdTimeout: 4 * time.Minute, retryStep: 500 * time.Millisecond, renewInterval: 4 * time.Minute,
}

const (
	maxHeaderBytes = 64 << 10
	maxStreams     = 128 // on one HTTP/2 connection
	maxModelBody   = 32 << 20
	maxRemembered  = 4096 // names, addresses or questions in one of a link's tables

	resolveTimeout   = 10 * time.Second
	dialTimeout      = 30 * time.Second
	idleTimeout      = 5 * time.Minute  // between requests
	modelIdleTimeout = 15 * time.Minute // from a provider, before its reply is given up
	settleTimeout    = 30 * time.Second
	// proxiedResolveTimeout is for a name that a proxy can be asked for instead.
	proxiedResolveTimeout = 2 * time.Second
)

// quota counts what is in use, up to a limit.
type quota struct {
	limit int64
	used  atomic.Int64
}

func (q *quota) take(n int64) bool {
	if q.used.Add(n) > q.limit {
		q.give(n)
		return false
	}
	return true
}

func (q *quota) give(n int64) { q.used.Add(-n) }

// recent is a map that keeps at least the size entries used last, and at most twice as many.
type recent[K comparable, V any] struct {
	size       int
	young, old map[K]V
}

func (r *recent[K, V]) get(key K) (value V, ok bool) {
	if value, ok = r.young[key]; !ok {
		if value, ok = r.old[key]; ok {
			r.put(key, value)
		}
	}
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	if r.young == nil || len(r.young) >= r.size {
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[key] = value
}
