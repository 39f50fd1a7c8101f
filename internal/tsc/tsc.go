// Package tsc measures the rate of the processor's time stamp counter. It runs on a host, which tells the rate to its emulated VMs.
package tsc

import (
	"math"
	"time"
)

// KHz returns the counter's rate on the host, which is also its rate in a VM that QEMU emulates. A guest kernel that is not told
// the rate measures it, and on a busy machine can be wrong by a large factor, which makes all of its clocks wrong.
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
