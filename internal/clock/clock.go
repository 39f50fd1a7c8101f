// Package clock keeps the cluster's time on one node, and runs on servers and in agents. That time starts from a leader's clock
// and then advances by the kernel's time since boot, so setting a machine's clock does not move it. Every other node follows the
// leader.
package clock

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxGradual is the largest gap between the cluster's time and the servers' machine clocks that is closed gradually. A larger gap is
	// closed at once, because that much time has probably really passed, as when a VM was suspended overnight.
	maxGradual = time.Hour
	// slewDivisor makes the cluster's time run a thousandth faster or slower during a gradual correction.
	slewDivisor = 1000
)

// Clock tells the cluster's time, and is safe for concurrent use. On a nil Clock, Now tells the machine's time.
type Clock struct {
	mu sync.Mutex
	// boot is the cluster's time when the machine booted.
	boot time.Time
	set  bool
}

// New returns a clock that starts at the machine's time.
func New() *Clock {
	machine, since := readMachine()
	return &Clock{boot: machine.Add(-since)}
}

// sinceBoot returns the time since the machine booted. Unlike Go's monotonic clock, it keeps counting while the machine is
// suspended.
func sinceBoot() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Linux has had this clock since 2.6.39.
	return time.Duration(now.Nano())
}

// readMachine reads the machine's clock and sinceBoot as close together as it can. It keeps the best of a few tries, because the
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

// Now returns the cluster's time. The result has no monotonic reading, so compare it only with other cluster times.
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

// Follow adjusts the clock to another node's. told is the time that the other node gave, and asked is time.Now() from just before the
// call to it. The answer took time to arrive, so the other clock now reads between told and told plus the call's duration. This clock
// is moved only if it is outside that range, and only to the nearer end, so a slow call can't make it less accurate.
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

// Lead makes this clock the one that the cluster follows. last is a time that the cluster has already reached, so a clock that is
// behind last jumps forward to it. If last is more than maxGradual ahead, it is assumed to be wrong, and is ignored.
func (c *Clock) Lead(last time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set = true
	if behind := last.Sub(c.boot.Add(sinceBoot())); behind > 0 && behind <= maxGradual {
		c.boot = c.boot.Add(behind)
	}
}

// Steer moves a leader's clock toward the servers' machine clocks, which are ahead of it by offset. elapsed is the time since the
// last call.
func (c *Clock) Steer(offset, elapsed time.Duration) {
	if offset.Abs() <= maxGradual {
		offset = min(max(offset, -elapsed/slewDivisor), elapsed/slewDivisor)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.boot = c.boot.Add(offset)
}
