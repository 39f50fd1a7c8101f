package rpc

import "time"

// ClockAhead returns how far this machine's clock is ahead of the cluster's time, at the least. A server has just told
// that time, in a call that began at asked.
func ClockAhead(told, asked time.Time) time.Duration {
	if ahead := asked.Sub(told); ahead > 0 {
		return ahead
	}
	return min(time.Since(told), 0)
}
