package netguard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// conn is a connection to the guest or to an upstream server. It counts the bytes that pass, and supports reading ahead.
type conn struct {
	net.Conn
	flow         *flow
	unread       []byte
	readAheadErr error // an error that readAhead got, kept because a socket reports a reset only once
	in, out      atomic.Int64
	onClose      func() // must be safe to call more than once
}

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		if c.unread = c.unread[n:]; len(c.unread) == 0 {
			c.unread = nil
		}
		return n, nil
	}
	if c.readAheadErr != nil {
		return 0, c.readAheadErr
	}
	n, err := c.Conn.Read(p)
	c.in.Add(int64(n))
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.out.Add(int64(n))
	return n, err
}

// readAhead waits for bytes and keeps them for the next Read. It reports whether any came.
func (c *conn) readAhead() bool {
	if len(c.unread) == 0 {
		buffer := buffers.Get()
		defer buffers.Put(buffer)
		n, err := c.Read(buffer[:2048])
		c.unread = bytes.Clone(buffer[:n])
		if errors.Is(err, unix.ECONNRESET) {
			c.readAheadErr = err
		}
	}
	return len(c.unread) > 0
}

// readWithin sets a read deadline d from now, and returns the function that clears it.
func (c *conn) readWithin(d time.Duration) (lift func()) {
	_ = c.SetReadDeadline(time.Now().Add(d))
	return func() { _ = c.SetReadDeadline(time.Time{}) }
}

func (c *conn) readAheadWithin(d time.Duration) {
	defer c.readWithin(d)()
	c.readAhead()
}

func (c *conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}

func (c *conn) Close() error {
	defer c.onClose()
	return c.Conn.Close()
}

// reset closes a connection and discards what the kernel has yet to send on it.
func reset(c net.Conn) {
	if tcp, ok := c.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	c.Close()
}

// originalDestination returns where the guest was connecting to before capture redirected it.
func originalDestination(c net.Conn) (netip.AddrPort, error) {
	if known, ok := c.(interface{ OriginalDestination() netip.AddrPort }); ok {
		return known.OriginalDestination(), nil
	}
	socket, ok := c.(syscall.Conn)
	if !ok {
		return netip.AddrPort{}, errors.New("the connection is not a socket")
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	// SO_ORIGINAL_DST returns a sockaddr_in, for which x/sys has no getter. An IPv6Mreq is large enough to hold it.
	var value *unix.IPv6Mreq
	var optionErr error
	err = raw.Control(func(fd uintptr) {
		value, optionErr = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
	})
	if err = errors.Join(err, optionErr); err != nil {
		return netip.AddrPort{}, err
	}
	sockaddr := value.Multiaddr
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(sockaddr[4:8])), binary.BigEndian.Uint16(sockaddr[2:4])), nil
}
