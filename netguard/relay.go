package netguard

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"holdco/internal/rpc"
	"holdco/policy"
)

// dialToRelay admits the flow and dials its destination. On failure it sends the guest the error, and returns nil.
func (f *flow) dialToRelay(dest destination) *conn {
	if !f.admit(dest, false, true) {
		return nil
	}
	upstream, err := f.dial(f.ctx)
	if err != nil {
		f.noteFailure(err)
		f.sendError(dest, unreachableReply(dest, err))
		return nil
	}
	// The permit is narrowed to the address that was dialled, so that a rule about the host's other addresses doesn't close this
	// connection.
	if !dest.routed {
		// A proxy that was given the name doesn't say which address it chose, so all targets are kept then.
		dest.targets = slices.DeleteFunc(slices.Clone(dest.targets), func(t policy.Target) bool { return upstream.addr.IsValid() && t.Addr != upstream.addr })
		if !f.admit(dest, false, false) {
			return nil
		}
	}
	return upstream.conn
}

// guestSpeaksFirst waits for either side to send or to close, and reports whether the guest sent bytes. It consumes nothing.
func guestSpeaksFirst(guest, upstream *conn) bool {
	var server sync.WaitGroup
	server.Go(func() {
		upstream.readAhead()
		_ = guest.SetReadDeadline(time.Now())
	})
	spoke := guest.readAhead()
	_ = upstream.SetReadDeadline(time.Now())
	server.Wait()
	_, _ = guest.SetReadDeadline(time.Time{}), upstream.SetReadDeadline(time.Time{})
	return spoke
}

// relay copies in both directions until both have ended. A half-close is passed on as a half-close and a reset as a reset, so
// that a download that was cut off can't be mistaken for a complete one.
func (f *flow) relay(upstream *conn) {
	var open atomic.Int32
	open.Store(2)
	eitherOpen, bothEnded := context.WithCancel(f.ctx)
	defer bothEnded()
	oneWay := func(to, from *conn) {
		// A write error doesn't abort the flow, because what the other side has already sent, such as an error message, must
		// still arrive.
		if reading, writing := from.copyTo(to); reading != nil {
			f.noteFailure(reading)
			f.abort()
		} else if writing != nil {
			f.noteFailure(writing)
		}
		_ = to.CloseWrite()
		if open.Add(-1) == 1 {
			f.whenIdle(eitherOpen, f.abort)
		} else {
			bothEnded()
		}
	}
	var sending sync.WaitGroup
	sending.Go(func() { oneWay(upstream, f.guest) })
	oneWay(f.guest, upstream)
	sending.Wait()
}

// whenIdle calls giveUp once no bytes have passed for halfOpenTimeout, unless ctx ends first. A peer that has only finished
// sending looks the same as a peer that is gone, so a timeout is the only way to tell them apart.
func (f *flow) whenIdle(ctx context.Context, giveUp func()) {
	passed := func() int64 { return f.guest.in.Load() + f.guest.out.Load() }
	for before := passed(); rpc.Sleep(ctx, f.link.guard.limits.halfOpenTimeout); before = passed() {
		if passed() == before {
			giveUp()
			return
		}
	}
}
