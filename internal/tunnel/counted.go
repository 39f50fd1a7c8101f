package tunnel

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
)

// Counted returns a tunnel that tells ended what it carried, when it is first closed.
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

// CloseWrite closes all of a tunnel that has no room to say so.
func (c *counted) CloseWrite() error {
	err := c.Conn.CloseWrite()
	if err != nil {
		c.NetConn().Close()
	}
	return err
}

// Close sends no last record, so a tunnel that is cut can't pass for one that finished. Nor does a change of
// policy have to wait for the other host to make room for that record.
func (c *counted) Close() error {
	defer c.once.Do(func() { c.ended(c.sent.Load(), c.received.Load()) })
	return c.NetConn().Close()
}
