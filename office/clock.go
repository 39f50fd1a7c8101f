package office

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
)

// This file is the firm's own clock, which the time limit and a stall go by. Grants go by the wall's.

// onHold reports whether the firm is kept from working through no fault of its own.
func (b *books) onHold() bool { return b.paused() || b.waitsForBoard() || b.throttled() != nil }

// clock returns how long the firm has been able to work.
func (b *books) clock() time.Duration {
	used := b.firm.ClockUsed.AsDuration()
	if since := b.firm.ClockSince; since != nil {
		used += b.now.Sub(since.AsTime())
	}
	return used
}

func (b *books) stopClock() {
	if b.firm.ClockSince != nil {
		b.firm.ClockUsed, b.firm.ClockSince = durationpb.New(b.clock()), nil
	}
	b.firm.IdleSince = nil
}

// setClock starts or stops the clock, and reports whether it runs.
func (b *books) setClock() bool {
	if b.onHold() {
		b.stopClock()
	} else if b.firm.ClockSince == nil {
		b.firm.ClockSince = b.stamp()
	}
	return b.firm.ClockSince != nil
}

// deadline is when the time limit passes, if the clock goes on running.
func (b *books) deadline() time.Time {
	return b.firm.ClockSince.AsTime().Add(timeLimit(b.spec) - b.firm.ClockUsed.AsDuration())
}
