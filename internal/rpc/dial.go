package rpc

import (
	"context"
	"net"
	"syscall"
	"time"
)

// serverSilence is how long a server's kernel may fail to answer before its calls go to another.
const serverSilence = 1500 * time.Millisecond

// Dialer makes connections that fail once the peer's kernel has been silent for so long. A machine that
// loses power or its network sends no reset, and TCP by itself would wait for many minutes.
func Dialer(silence time.Duration) *net.Dialer {
	return &net.Dialer{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second},
		Control: func(_, _ string, socket syscall.RawConn) (err error) {
			if failure := socket.Control(func(fd uintptr) { err = limitSilence(int(fd), silence) }); failure != nil {
				return failure
			}
			return err
		},
	}
}

// opaque hides a TCP connection from gRPC, which would replace its timeout with that of a ping.
type opaque struct{ net.Conn }

func dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := Dialer(serverSilence).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return opaque{conn}, nil
}
