//go:build !amd64

package tsc

// readTSC stands still, so the rate is zero, which a kernel takes to mean that it must find out itself.
func readTSC() uint64 { return 0 }
