//go:build !linux

package rpc

import "time"

// limitSilence leaves it to the keep-alives, which take some seconds longer. Only clients run here.
func limitSilence(int, time.Duration) error { return nil }
