package channel

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
)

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
