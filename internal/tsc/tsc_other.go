//go:build !amd64

package tsc

// readTSC is constant here, so KHz returns zero, which tells a kernel to measure the rate itself.
func readTSC() uint64 { return 0 }
