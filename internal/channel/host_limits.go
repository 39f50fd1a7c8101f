package channel

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
)

// This file bounds what a guest can make its host hold: connections, streams and goroutines.

const (
	// maxHostConns is how many connections to HostSocket are served at once. The same number again may wait to be served.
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

// The parts of yamux's frame header that noPingConn needs.
const (
	yamuxHeaderSize = 12
	yamuxData       = 0
	yamuxPing       = 2
)

// noPingConn fails a connection on which a yamux ping arrives. Init sends no pings. Yamux answers each in a new goroutine,
// so a guest that pinged without reading the answers could fill the host's memory.
type noPingConn struct {
	net.Conn
	header  [yamuxHeaderSize]byte
	pending []byte // the part of header that Read has not returned yet
	body    uint32 // bytes left of the current frame
}

func (c *noPingConn) Read(p []byte) (int, error) {
	if len(c.pending) == 0 && c.body == 0 {
		if _, err := io.ReadFull(c.Conn, c.header[:]); err != nil {
			return 0, err
		}
		switch c.header[1] {
		case yamuxPing:
			return 0, fmt.Errorf("%w: a ping", ErrProtocol)
		case yamuxData:
			c.body = binary.BigEndian.Uint32(c.header[8:])
		}
		c.pending = c.header[:]
	}
	if len(c.pending) > 0 {
		n := copy(p, c.pending)
		c.pending = c.pending[n:]
		return n, nil
	}
	n, err := c.Conn.Read(p[:min(uint32(len(p)), c.body)])
	c.body -= uint32(n)
	return n, err
}
