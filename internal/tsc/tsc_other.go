//go:build !amd64

package tsc

// readTSC is a stub for processors without the counter. KHz then returns zero, which leaves a guest kernel to measure its own clock.
func readTSC() uint64 { return 0 }
