package tunnel

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
)

// Counted wraps a tunnel to count its bytes. The first Close calls ended with the totals.
func Counted(tunnel *tls.Conn, ended func(sent, received int64)) net.Conn {
	return &counted{Conn: tunnel, ended: ended}
}

type counted struct {
	*tls.Conn
	sent, received atomic.Int64
	ended          func(sent, received int64)
	once           sync.Once
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

// CloseWrite half closes the tunnel. If the TLS alert for that can't be sent, it closes the whole tunnel.
func (c *counted) CloseWrite() error {
	err := c.Conn.CloseWrite()
	if err != nil {
		c.NetConn().Close()
	}
	return err
}

// Close sends no TLS close alert, so that the peer can't mistake a tunnel that was cut for one that finished. A change of
// policy that closes tunnels also need not wait for the other host to read that alert.
func (c *counted) Close() error {
	defer c.once.Do(func() { c.ended(c.sent.Load(), c.received.Load()) })
	return c.NetConn().Close()
}
