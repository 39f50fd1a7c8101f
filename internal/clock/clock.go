// Package clock keeps the cluster's time on one node. That time starts from a leader's clock and then runs by the
// kernel's count since boot, so setting a machine's clock does not move it. Every other node follows the leader.
package clock

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxGradual is the largest difference from the machines' clocks that is closed gradually. A larger one is
	// likely time that has really passed, as for a VM that was suspended overnight.
	maxGradual = time.Hour
	// slewDivisor makes the cluster's time run a thousandth faster or slower meanwhile.
	slewDivisor = 1000
)

// Clock is safe for concurrent use. A nil Clock tells the machine's time.
type Clock struct {
	mu sync.Mutex
	// boot is the cluster's time when the machine booted.
	boot time.Time
	set  bool
}

// New returns a clock that starts from the machine's.
func New() *Clock {
	machine, since := readMachine()
	return &Clock{boot: machine.Add(-since)}
}

// sinceBoot goes on while the machine is suspended, which Go's monotonic clock does not.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Linux has had it since 2.6.39.
	return time.Duration(now.Nano())
}

// readMachine reads the machine's clock and sinceBoot at one moment. It keeps the closest of a few tries, since the
// process may lose the CPU between two readings.
func readMachine() (machine time.Time, since time.Duration) {
	closest := time.Duration(-1)
	for range 3 {
		before, now, after := sinceBoot(), time.Now(), sinceBoot()
		if closest < 0 || after-before < closest {
			machine, since, closest = now.Round(0), before, after-before
		}
	}
	return machine, since
}

// Now returns the cluster's time. It has no monotonic reading, so compare it only with other times of the cluster's.
func (c *Clock) Now() time.Time {
	if c == nil {
		return time.Now()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.boot.Add(sinceBoot())
}

// Offset returns how far the machine's clock is ahead of the cluster's time.
func (c *Clock) Offset() time.Duration {
	machine, since := readMachine()
	c.mu.Lock()
	defer c.mu.Unlock()
	return machine.Sub(c.boot.Add(since))
}

// IsSet reports whether Follow or Lead has been called.
func (c *Clock) IsSet() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.set
}

// Follow takes another node's answer to a call that began at asked, by time.Now. The cluster's time is now between
// told and that plus the call's length. The clock moves no further than into that range, so a slow call does no harm.
func (c *Clock) Follow(told, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set = true
	if ahead := c.boot.Add(sinceBoot()).Sub(told); ahead < 0 {
		c.boot = c.boot.Add(-ahead)
	} else if excess := ahead - time.Since(asked); excess > 0 {
		c.boot = c.boot.Add(-excess)
	}
}

// Lead makes this clock the cluster's. It goes on from last, a time that the cluster has had, if it is a little behind that.
func (c *Clock) Lead(last time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set = true
	if behind := last.Sub(c.boot.Add(sinceBoot())); behind > 0 && behind <= maxGradual {
		c.boot = c.boot.Add(behind)
	}
}

// Steer moves a leader's clock toward the servers' machines, which are offset ahead of it. It was last steered
// elapsed ago.
func (c *Clock) Steer(offset, elapsed time.Duration) {
	if offset.Abs() <= maxGradual {
		offset = min(max(offset, -elapsed/slewDivisor), elapsed/slewDivisor)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.boot = c.boot.Add(offset)
}
