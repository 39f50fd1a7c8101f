// Package tsc measures the rate of the processor's time stamp counter. It runs on a host, for a kernel that QEMU emulates there.
package tsc

import (
	"math"
	"time"
)

// KHz returns the counter's rate, which QEMU passes through unchanged. An emulated kernel that measures the rate itself on
// a busy machine can be wrong by a large factor, and then all its clocks are wrong too.
func KHz() int64 {
	first, began := sampleTSC()
	time.Sleep(100 * time.Millisecond)
	last, ended := sampleTSC()
	return int64(float64(last-first) / ended.Sub(began).Seconds() / 1000)
}

// sampleTSC reads the counter and the clock together, and keeps the try that was least interrupted.
func sampleTSC() (count uint64, at time.Time) {
	least := uint64(math.MaxUint64)
	for range 16 {
		before, now := readTSC(), time.Now()
		if gap := readTSC() - before; gap < least {
			least, count, at = gap, before, now
		}
	}
	return count, at
}
