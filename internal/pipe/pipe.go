// Package pipe joins connections to each other and to code that wants a listener. It reads nothing
// of what passes.
package pipe

import (
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a connection which, unlike net.Pipe's, buffers and can be half closed.
func Pair() (a, b net.Conn, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	first, second := os.NewFile(uintptr(fds[0]), "pipe"), os.NewFile(uintptr(fds[1]), "pipe")
	defer first.Close()
	defer second.Close()
	if a, err = net.FileConn(first); err != nil {
		return nil, nil, err
	}
	if b, err = net.FileConn(second); err != nil {
		a.Close()
		return nil, nil, err
	}
	return a, b, nil
}

// Join copies both ways, passing on each direction's close by itself, then closes both connections
// and returns how many bytes each sent.
func Join(a, b net.Conn) (fromA, fromB int64) {
	oneWay := func(to, from net.Conn) int64 {
		n, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			to.Close()
		}
		return n
	}
	var done sync.WaitGroup
	done.Go(func() { fromA = oneWay(b, a) })
	fromB = oneWay(a, b)
	done.Wait()
	a.Close()
	b.Close()
	return fromA, fromB
}

// Listener accepts the connections that are given to it.
type Listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewListener returns a Listener that says it is at addr.
func NewListener(addr net.Addr) *Listener {
	return &Listener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Give hands conn to Accept, or closes it if the listener is closed first.
func (l *Listener) Give(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		conn.Close()
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.addr }

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}
