// Package tsc measures the time stamp counter of this machine, for a kernel that QEMU emulates on it.
package tsc

import (
	"math"
	"time"
)

// KHz measures the processor's time stamp counter, which QEMU passes on as it is. A kernel left to measure
// it on a busy machine can be wrong many times over, and then so is every clock in the host and its VMs.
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
