package netguard

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"holdco/policy"
)

// dialToRelay admits the flow and connects it. It returns nil once it has told the guest why not.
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
	// From here on, a rule about the host's other addresses is nothing to this connection.
	if !dest.routed {
		// A proxy that was asked for the name doesn't say which it chose.
		dest.targets = slices.DeleteFunc(slices.Clone(dest.targets), func(t policy.Target) bool { return upstream.addr.IsValid() && t.Addr != upstream.addr })
		if !f.admit(dest, false, false) {
			return nil
		}
	}
	return upstream.conn
}

// guestSpeaksFirst waits for either side to send or to close, and consumes nothing.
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

// relay copies both ways until both have ended. Each side's close is passed on by itself, and a
// reset as a reset, so that a download that was cut can't pass for a whole one.
func (f *flow) relay(upstream *conn) {
	var open atomic.Int32
	open.Store(2)
	eitherOpen, bothEnded := context.WithCancel(f.ctx)
	defer bothEnded()
	oneWay := func(to, from *conn) {
		// If it is the writing that fails, what to has sent, such as the reason why, is still due.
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

// whenIdle calls giveUp when nothing has passed for a while, unless ctx ends first. A peer that
// has finished sending looks the same as one that is gone, so only silence tells them apart.
func (f *flow) whenIdle(ctx context.Context, giveUp func()) {
	passed := func() int64 { return f.guest.in.Load() + f.guest.out.Load() }
	for {
		before := passed()
		select {
		case <-ctx.Done():
			return
		case <-time.After(f.link.guard.limits.halfOpenTimeout):
		}
		if passed() == before {
			giveUp()
			return
		}
	}
}
