//go:build !linux

package rpc

import (
	"errors"
	"net"
	"time"
)

// unansweredFor is not supported outside Linux, where only clients run. They rely on gRPC's pings, which take longer.
func unansweredFor(*net.TCPConn) (time.Duration, error) { return 0, errors.ErrUnsupported }
