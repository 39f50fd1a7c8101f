//go:build !linux

package rpc

import (
	"errors"
	"net"
	"time"
)

// unansweredFor leaves it to gRPC's pings, which take longer. Only clients run here.
func unansweredFor(*net.TCPConn) (time.Duration, error) { return 0, errors.ErrUnsupported }
