package rpc

import "time"

// ClockAhead returns how far this machine's clock is ahead of the cluster's time, or behind it if negative, not counting any
// difference that the call's duration could explain. told is the time that a server has just given, in a call that began at asked.
func ClockAhead(told, asked time.Time) time.Duration {
	if ahead := asked.Sub(told); ahead > 0 {
		return ahead
	}
	return min(time.Since(told), 0)
}
