package netguard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"holdco/netguard/internal/sniff"
	"holdco/policy"
	"holdco/record"
)

// flow is one TCP connection from the guest, with the upstream connections that the host makes for it.
type flow struct {
	link        *Link
	guest       *conn
	to          netip.AddrPort // the address that the guest dialled
	guestClosed chan struct{}  // closed when the guest's connection is closed
	ctx         context.Context
	cancel      context.CancelFunc
	abort       func() // resets both sides, and returns once they are closed

	opening      sniff.Opening
	dest         destination
	permit       *permit
	interception *interception
	// modelFailure and modelDecision are set if the flow is for the sandbox's own model, and the model's host can't be reached.
	modelFailure  error
	modelDecision policy.Decision

	mu        sync.Mutex
	upstreams map[*conn]struct{}
	failure   error
}

// clientFirstWait is how long netguard waits for a client's first bytes before it dials the server, in case the server speaks
// first. Either order works; the wait only saves most clients a needless upstream connection.
const clientFirstWait = 20 * time.Millisecond

// serve handles one TCP connection from the guest, until it ends.
func (l *Link) serve(socket net.Conn) {
	l.guard.metrics.connections.Inc()
	defer l.guard.metrics.connections.Dec()
	f := &flow{link: l, guestClosed: make(chan struct{}), upstreams: map[*conn]struct{}{}}
	f.guest = &conn{Conn: socket, flow: f, onClose: sync.OnceFunc(func() { close(f.guestClosed) })}
	f.ctx, f.cancel = context.WithCancel(l.ctx)
	f.abort = sync.OnceFunc(func() { f.closeAll(reset) })
	defer f.end(time.Now())
	defer context.AfterFunc(l.ctx, f.abort)()

	var err error
	switch f.to, err = originalDestination(socket); {
	case err != nil:
		l.recorder.decision(policy.Refuse("malformed", "the connection has no known destination: %v", err), record.Traffic{EventKind: record.KindNet})
		f.abort()
	case f.to.Port() == dnsPort:
		l.serveDNSStream(f.guest)
	default:
		f.run()
	}
}

// run handles a connection that is not DNS. It waits for the guest's first bytes if they could change the decision, but never
// stalls a protocol in which the server speaks first, such as SSH.
func (f *flow) run() {
	lim := f.link.guard.limits
	switch port := f.to.Port(); {
	case f.link.isService(f.to.Addr()): // The address already identifies the service.
	case port == 80 || port == 443:
		f.guest.readAheadWithin(lim.openingTimeout)
	default:
		f.guest.readAheadWithin(clientFirstWait)
	}
	var early *conn
	if len(f.guest.unread) == 0 {
		dest, d, err := f.link.findDestination(f.ctx, f.to, "")
		r := f.link.rules.Load()
		_, perRequest := r.connect(dest, f.link.guard.config.Now())
		switch {
		case d.Action != policy.Allow || err != nil:
			f.guest.readAheadWithin(lim.refusalTimeout)
		case perRequest || dest.routed && len(r.secretsFor(dest)) > 0:
			f.guest.readAheadWithin(lim.openingTimeout)
		default:
			if early = f.dialToRelay(dest); early == nil {
				return
			}
			if dest.routed || !guestSpeaksFirst(f.guest, early) {
				f.relay(early)
				return
			}
		}
	}
	f.runWithOpening(early)
}

// runWithOpening continues once the guest has sent its first bytes, or the wait for them has run out. If early is not nil, it is
// an upstream connection that was dialled for the guest's address before the guest named a host.
func (f *flow) runWithOpening(early *conn) {
	claimedHost, err := f.readOpening()
	if err != nil {
		f.refuse(destination{host: f.to.Addr().String(), port: int(f.to.Port())}, policy.Refuse("malformed", "%v", err))
		return
	}
	dest, d, err := f.link.findDestination(f.ctx, f.to, claimedHost)
	intercept := f.link.rules.Load().intercepts(dest, f.opening, f.link.guard.config.Now())
	if early != nil {
		if dest.host == f.dest.host && d.Action == policy.Allow && !intercept {
			if f.admit(f.dest, false, false) {
				f.relay(early)
			}
			return
		}
		early.Close()
	}
	if f.link.rules.Load().own.isAt(dest) {
		if d.Layer == policy.BuiltinLayer && d.Rule == "private-address" {
			f.modelDecision, f.modelFailure = d, errors.New(d.Reason)
		} else if d.Action == policy.Allow && err != nil {
			f.modelDecision, f.modelFailure = d, err
		}
	}
	switch {
	case d.Action != policy.Allow:
		f.refuse(dest, d)
	case err != nil:
		about := f.about(dest)
		about.Error = err.Error()
		f.link.recorder.decision(d, about)
		f.sendError(dest, unreachableReply(dest, err))
	case intercept && f.opening.Protocol == sniff.Other:
		f.refuse(dest, policy.Refuse("not-http", "each request to %s is judged, so only HTTP can be sent there", dest.host))
	case intercept:
		if f.admit(dest, true, true) {
			f.intercept(nil)
		}
	default:
		if upstream := f.dialToRelay(dest); upstream != nil {
			f.relay(upstream)
		}
	}
}

// readOpening returns the host that the guest's first message names, if any. The message stays in place to be read again.
func (f *flow) readOpening() (claimedHost string, err error) {
	if len(f.guest.unread) == 0 {
		return "", nil
	}
	defer f.guest.readWithin(f.link.guard.limits.openingTimeout)()
	opening, err := sniff.Read(f.guest)
	f.guest.unread = slices.Concat(opening.Bytes, f.guest.unread)
	if err != nil {
		return "", err
	}
	opening.Bytes = nil
	f.opening = opening
	if opening.Host != "" {
		claimedHost, _, err = splitHost(opening.Host)
	}
	return claimedHost, err
}

// intercepts reports whether netguard must read the requests of a connection whose first message is o. That includes plain HTTP
// whose first request carries a secret's placeholder, so that a placeholder sent to the wrong host is refused and recorded.
func (r *ruleset) intercepts(dest destination, o sniff.Opening, now time.Time) bool {
	_, perRequest := r.connect(dest, now)
	return perRequest || speaksHTTP(o, dest.port) && len(r.secretsFor(dest)) > 0 || !dest.routed && len(r.placeholdersIn(o.Header)) > 0
}

// speaksHTTP reports whether a connection carries HTTP. For a TLS client that offers no ALPN it has to guess, and says yes except
// on the ports of mail, LDAP, AMQP and MQTT, so that binding a secret to a host doesn't break those services on it.
func speaksHTTP(o sniff.Opening, port int) bool {
	switch {
	case o.Protocol != sniff.TLS:
		return o.Protocol != sniff.Other
	case len(o.ALPN) > 0:
		return slices.Contains(o.ALPN, "h2") || slices.Contains(o.ALPN, "http/1.1")
	}
	return !slices.Contains([]int{465, 636, 993, 995, 5671, 8883}, port)
}

// admit checks that the flow may go to dest, and registers a permit so that a later change of rules can close the flow. The permit
// replaces any earlier one. If the rules have just changed to forbid dest, admit refuses the guest and returns false.
func (f *flow) admit(dest destination, intercepted, recordIt bool) bool {
	opening, about, previous := f.opening, f.about(dest), f.permit
	about.Intercepted = &intercepted
	p := &permit{flow: f, about: about, decide: func(r *ruleset, now time.Time) policy.Decision {
		d, _ := r.connect(dest, now)
		if d.Action == policy.Allow && !intercepted && r.intercepts(dest, opening, now) {
			return policy.Refuse("intercept", "each request to %s is now judged; connect again", dest.host)
		}
		return d
	}}
	d, _ := f.link.issuePermit(p)
	f.link.releasePermit(previous)
	if d.Action != policy.Allow {
		f.refuse(dest, d)
		return false
	}
	f.dest, f.permit = dest, p
	if recordIt {
		f.link.recorder.decision(d, about)
	}
	return true
}

func (f *flow) about(dest destination) record.Traffic {
	return record.Traffic{EventKind: record.KindNet, Protocol: "tcp", Host: dest.host, Port: new(dest.port), Address: f.to.Addr().String()}
}

func (f *flow) refuse(dest destination, d policy.Decision) {
	f.link.recorder.decision(d, f.about(dest))
	f.link.recorder.ask(d, dest.host, dest.port)
	f.sendError(dest, f.link.refusal(dest, d))
}

// sendError sends the error n to the guest as an HTTP reply if its connection speaks HTTP, and otherwise resets the connection.
func (f *flow) sendError(dest destination, n *errorReply) {
	unsure := f.opening.Protocol == sniff.TLS && len(f.opening.ALPN) == 0 && dest.port != 443 && f.modelFailure == nil
	if !speaksHTTP(f.opening, dest.port) || unsure {
		f.abort()
		return
	}
	defer time.AfterFunc(f.link.guard.limits.openingTimeout, f.abort).Stop()
	f.dest = dest
	f.intercept(n)
}

// noteFailure keeps the flow's first error, for the event that is recorded when the flow ends.
func (f *flow) noteFailure(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil && f.ctx.Err() == nil {
		f.failure = err
	}
}

func (f *flow) closeAll(how func(net.Conn)) {
	how(f.guest.Conn)
	f.guest.Close()
	f.cancel()
	f.mu.Lock()
	upstreams := f.upstreams
	f.upstreams = nil
	f.mu.Unlock()
	for upstream := range upstreams {
		how(upstream.Conn)
	}
}

// end closes the flow's connections and, if the flow was admitted, records how many bytes it carried.
func (f *flow) end(began time.Time) {
	f.closeAll(func(c net.Conn) { c.Close() })
	l, sent, received := f.link, f.guest.in.Load(), f.guest.out.Load()
	if f.permit == nil {
		return
	}
	l.releasePermit(f.permit)
	l.guard.metrics.bytes.WithLabelValues("sent").Add(float64(sent))
	l.guard.metrics.bytes.WithLabelValues("received").Add(float64(received))
	about := f.about(f.dest)
	about.EventKind = record.KindTransfer
	about.Sent, about.Received, about.Milliseconds = &sent, &received, new(time.Since(began).Milliseconds())
	if f.failure != nil {
		about.Error = clip(f.failure.Error(), maxRecordedText)
	}
	l.recorder.writeLimited(about)
}
