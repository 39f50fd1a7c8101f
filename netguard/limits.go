package netguard

import (
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"
)

// limits bound what one sandbox can cost its host. They are far above what a build or a crawl needs.
type limits struct {
	connections, requests, lookups, modelRequests int64 // the most in progress at once
	modelBytes                                    int64 // the most bytes of model requests in memory at once
	heldBytes                                     int   // the most bytes of one stream that are held for a monitor

	connectRate, lookupRate, modelRate, askRate rateLimit
	recordRate                                  rateLimit // bytes a second of events about decisions and transfers
	packetRate                                  rateLimit // events a second for packets that capture rejected
	transcriptRate                              rateLimit // bytes a second of recorded model messages

	openingTimeout    time.Duration // for a client's first message, and for its TLS handshake
	refusalTimeout    time.Duration // for a refused client to name a host that might be allowed
	halfOpenTimeout   time.Duration // for a connection with no traffic, once one side has finished sending
	abandonedTimeout  time.Duration // for reading a model's reply to get its usage, after the guest has hung up
	eventWriteTimeout time.Duration // for the guest to read one event of a model's stream
	holdTimeout       time.Duration // for retrying a model request; shorter than any harness waits for a reply
	retryStep         time.Duration // the nth retry of a model request waits n times this, unless the Meter delays it
	renewInterval     time.Duration // between calls of Meter.Renew
	keepAliveInterval time.Duration // between the comments that a guest is sent while its stream is held for a monitor
	closingTimeout    time.Duration // for a provider to close a held stream after its last event
}

type rateLimit struct {
	perSecond rate.Limit
	burst     int
}

func (p rateLimit) limiter() *rate.Limiter { return rate.NewLimiter(p.perSecond, p.burst) }

var defaultLimits = limits{
	connections: 1024, requests: 1024, lookups: 256, modelRequests: 32, modelBytes: 96 << 20, heldBytes: 64 << 20,
	connectRate: rateLimit{1000, 10_000}, lookupRate: rateLimit{500, 5000}, modelRate: rateLimit{50, 1000}, askRate: rateLimit{1, 60},
	recordRate: rateLimit{512 << 10, 64 << 20}, packetRate: rateLimit{10, 1000}, transcriptRate: rateLimit{256 << 10, 64 << 20},
	openingTimeout: 30 * time.Second, refusalTimeout: time.Second, halfOpenTimeout: 2 * time.Minute,
	abandonedTimeout: 2 * time.Hour, eventWriteTimeout: 30 * time.Second, holdTimeout: 4 * time.Minute, retryStep: 500 * time.Millisecond, renewInterval: 4 * time.Minute,
	keepAliveInterval: 5 * time.Second, closingTimeout: 250 * time.Millisecond,
}

const (
	maxHeaderBytes = 64 << 10
	maxStreams     = 128 // streams on one HTTP/2 connection
	maxModelBody   = 32 << 20
	maxRemembered  = 4096 // entries in each of a link's caches of names, addresses and access requests

	resolveTimeout   = 10 * time.Second
	dialTimeout      = 30 * time.Second
	idleTimeout      = 5 * time.Minute  // how long a connection may be idle between requests
	modelIdleTimeout = 15 * time.Minute // how long a provider may send nothing before its reply is abandoned
	drainTimeout     = time.Minute      // how long a blocked stream that was too long to hold is still read, for its token counts
	settleTimeout    = 30 * time.Second
	// proxiedResolveTimeout replaces resolveTimeout for a name that the proxy can resolve if the host can't.
	proxiedResolveTimeout = 2 * time.Second
)

// newCache returns a map that keeps only the size entries that were used last. It is safe for concurrent use.
func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](size) // It fails only for a size below 1.
	return cache
}
