package channel

import (
	"context"
	"net"
	"sync"
)

const (
	// maxHostConns is how many connections to HostSocket are served at once, and how many more may wait.
	maxHostConns = 64
	// maxStreams bounds all streams, including commands and those that the guest has left half closed. Each stream can hold
	// 256 KiB of the host's memory.
	maxStreams = 1024
)

// Listener accepts the connections that guest processes make to HostSocket. Closing it leaves the channel open.
func (c *Client) Listener() net.Listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &listener{client: c, ctx: ctx, cancel: cancel}
}

type listener struct {
	client *Client
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	c := l.client
	select {
	case c.slots <- struct{}{}:
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	case <-c.Done():
		return nil, net.ErrClosed
	}
	release := sync.OnceFunc(func() { <-c.slots })
	if c.session.NumStreams() > maxStreams {
		c.Close()
	}
	stream, err := c.session.AcceptStreamWithContext(l.ctx)
	if err != nil {
		release()
		return nil, net.ErrClosed
	}
	return &hostConn{Conn: stream, release: release}, nil
}

func (l *listener) Close() error   { l.cancel(); return nil }
func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: HostSocket} }

type hostConn struct {
	net.Conn
	release func()
}

func (c *hostConn) Close() error {
	abortStream(c.Conn)
	c.release()
	return nil
}
