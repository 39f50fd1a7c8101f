package netguard

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"holdco/internal/pipe"
	"holdco/internal/rpc"
	"holdco/policy"
	"holdco/record"
)

// Link serves all of the network traffic of one sandbox.
type Link struct {
	guard *Guard
	hooks Hooks
	tcp   net.Listener
	dns   net.PacketConn

	ctx    context.Context // ends when Close is called
	cancel context.CancelFunc
	tasks  sync.WaitGroup
	close  func() error

	httpServer  *http.Server
	intercepted *pipe.Listener
	recorder    *recorder
	resolver    *resolver
	transcript  *transcript

	connections, requests, lookups, modelRequests, modelBytes *semaphore.Weighted
	connectRate, lookupRate, modelRate, packetRate            *rate.Limiter

	// mu makes deciding on a permit and storing it one atomic step, so that no Update can come between the two.
	mu      sync.Mutex
	rules   atomic.Pointer[ruleset] // written only while mu is held
	permits map[*permit]struct{}
	expiry  *time.Timer
}

// Attach takes over a sandbox's sockets. The link denies everything until Update is called.
func (g *Guard) Attach(tcp net.Listener, dns net.PacketConn, h Hooks) *Link {
	lim := g.limits
	l := &Link{
		guard: g, hooks: h, tcp: tcp, dns: dns,
		intercepted: pipe.NewListener(tcp.Addr()), recorder: newRecorder(g, h),
		connections: semaphore.NewWeighted(lim.connections), requests: semaphore.NewWeighted(lim.requests),
		lookups: semaphore.NewWeighted(lim.lookups), modelRequests: semaphore.NewWeighted(lim.modelRequests),
		modelBytes:  semaphore.NewWeighted(lim.modelBytes),
		connectRate: lim.connectRate.limiter(), lookupRate: lim.lookupRate.limiter(), modelRate: lim.modelRate.limiter(),
		packetRate: lim.packetRate.limiter(), permits: map[*permit]struct{}{},
	}
	l.resolver = newResolver(l.resolveOnHost)
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.close, l.httpServer, l.transcript = sync.OnceValue(l.shutDown), l.newWebServer(), newTranscript(l.ctx, l.recorder, lim.transcriptRate)
	l.Update(Settings{})
	l.tasks.Go(l.accept)
	l.tasks.Go(l.serveUDP)
	l.tasks.Go(func() { _ = l.httpServer.Serve(l.intercepted) })
	return l
}

// Update puts settings in force. When it returns, the connections that they forbid are closed.
func (l *Link) Update(s Settings) {
	l.reviewPermits(newRuleset(s, l.guard.config.Private, l.guard.config.Log))
}

// Rejected records a packet that capture rejected because netguard doesn't relay its protocol. The sender of packets can't be
// made to wait, so packets over the rate limit are only counted, by destination.
func (l *Link) Rejected(protocol string, to netip.AddrPort) {
	about := record.Traffic{EventKind: record.KindNet, Protocol: protocol, Host: to.Addr().String(), Address: to.Addr().String(), Port: new(int(to.Port()))}
	about = l.recorder.count(policy.Refuse("protocol", "only TCP over IPv4, and DNS, leave a sandbox"), about)
	if l.packetRate.Allow() {
		l.recorder.write(about)
	} else {
		l.recorder.drop("packets", protocol+" "+to.String(), 1)
	}
}

// Missed counts packets that capture rejected but had no time to read.
func (l *Link) Missed(packets int) { l.recorder.drop("packets", "", int64(packets)) }

// Close closes the link's sockets and connections, and waits for the hooks that are running, so
// a hook must not call it. Each model request is settled by the time it returns.
func (l *Link) Close() error { return l.close() }

func (l *Link) shutDown() error {
	l.cancel()
	err := errors.Join(l.tcp.Close(), l.dns.Close(), l.intercepted.Close())
	l.tasks.Wait()
	l.Update(Settings{}) // This drops the secrets and stops the expiry timer.
	l.recorder.close()
	return err
}

func (l *Link) accept() {
	for {
		conn, err := l.tcp.Accept()
		if err != nil {
			if !l.retryAfterError(err) {
				return
			}
			continue
		}
		// Further connections queue in the kernel during these waits, which both end when the link closes.
		_ = l.connectRate.Wait(l.ctx)
		l.recorder.waitForRateLimit(l.ctx)
		if !l.connections.TryAcquire(1) {
			to, _ := originalDestination(conn) // On failure the address is zero, which AppendTo formats as "".
			l.recorder.drop("connections", string(to.AppendTo(nil)), 1)
			reset(conn)
			continue
		}
		l.tasks.Go(func() {
			defer l.connections.Release(1)
			growStack()
			l.serve(conn)
		})
	}
}

// growStack grows a new goroutine's stack to the size that a flow needs. Growing a stack costs far less while it is still empty.
//
//go:noinline
func growStack() {
	var frame [6 << 10]byte
	runtime.KeepAlive(&frame)
}

// retryAfterError pauses after a socket error, such as the host running out of descriptors, and reports whether to try again.
func (l *Link) retryAfterError(err error) bool {
	if errors.Is(err, net.ErrClosed) || l.ctx.Err() != nil {
		return false
	}
	l.guard.config.Log.Warn("netguard can't read from a sandbox", "error", err)
	return rpc.Sleep(l.ctx, 250*time.Millisecond)
}
