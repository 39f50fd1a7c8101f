package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"holdco/internal/pki"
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

// watchedConn is a connection that closes itself when its peer goes silent. Wrapping the socket also keeps gRPC from setting
// TCP_USER_TIMEOUT on it, which DialTCP avoids.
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

const reachTimeout = 10 * time.Second

// Reach finds a server that answers with a valid certificate, and returns the local IP address of the connection to it. Call it
// before Dial to give a person a useful error, because gRPC reduces the cause of a failed connection to text.
func Reach(ctx context.Context, servers []string, config *tls.Config) (net.IP, error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	type attempt struct {
		local net.IP
		err   error
	}
	attempts := make(chan attempt, len(servers))
	for _, server := range servers {
		go func() {
			conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", server)
			if err != nil {
				attempts <- attempt{err: err}
				return
			}
			defer conn.Close()
			attempts <- attempt{local: conn.LocalAddr().(*net.TCPAddr).IP}
		}()
	}
	cause := errors.New("no address is known")
	for range servers {
		a := <-attempts
		if a.err == nil {
			return a.local, nil
		}
		if !errors.Is(cause, pki.ErrOtherCluster) {
			cause = a.err
		}
	}
	where := strings.Join(servers, ", ")
	if errors.Is(cause, pki.ErrOtherCluster) {
		return nil, fmt.Errorf("a server answers at %s, but %w; make a token on that cluster with `holdco token create`", where, cause)
	}
	if op, ok := errors.AsType[*net.OpError](cause); ok {
		cause = op.Err
	}
	return nil, fmt.Errorf("no server answers at %s (%w); check that one is running, and that its port is open to this machine", where, cause)
}
