package rpc

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 3 * time.Second
	// silenceCheckInterval is how often a connection checks that the peer's kernel still answers.
	silenceCheckInterval = 500 * time.Millisecond
)

var errSilent = errors.New("the other machine has stopped answering")

// DialTCP makes a connection that fails once the peer's kernel has left several packets in a row unanswered, and has been silent
// for maxSilence(). A machine that loses power or its network sends no reset, and TCP by itself would wait for many minutes.
// TCP_USER_TIMEOUT is not suitable, because it also ends a connection after one lost keepalive, or when a live peer reads slowly.
func DialTCP(ctx context.Context, address string, maxSilence func() time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 60}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	watched := &watchedConn{Conn: conn}
	watched.watch(conn.(*net.TCPConn), maxSilence)
	return watched, nil
}

// watchedConn is a connection that closes itself when its peer goes silent. It also hides the socket from gRPC, which would set
// TCP_USER_TIMEOUT on it.
type watchedConn struct {
	net.Conn
	silent atomic.Bool
}

func (c *watchedConn) watch(socket *net.TCPConn, maxSilence func() time.Duration) {
	time.AfterFunc(silenceCheckInterval, func() {
		switch silence, err := unansweredFor(socket); {
		case err != nil: // The socket is closed.
		case silence < maxSilence():
			c.watch(socket, maxSilence)
		default:
			c.silent.Store(true)
			_ = socket.SetLinger(0) // A peer that comes back must see a reset, and not a clean end.
			socket.Close()
		}
	})
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.cause(err)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.cause(err)
}

func (c *watchedConn) cause(err error) error {
	if err != nil && c.silent.Load() {
		return errSilent
	}
	return err
}
