// Package pipe joins network connections to each other, and hands them to code that expects a listener. Servers, hosts and guests
// share it.
package pipe

import (
	"cmp"
	"io"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pair returns the two ends of a socket pair. Unlike net.Pipe, it is buffered and can be half-closed.
func Pair() (a, b net.Conn, err error) {
	a, far, err := ForChild()
	if err != nil {
		return nil, nil, err
	}
	defer far.Close()
	if b, err = net.FileConn(far); err != nil {
		a.Close()
		return nil, nil, err
	}
	return a, b, nil
}

// ForChild is Pair with the far end as a file, which a child process can inherit.
func ForChild() (conn net.Conn, far *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	near, far := os.NewFile(uintptr(fds[0]), "pipe"), os.NewFile(uintptr(fds[1]), "pipe")
	defer near.Close()
	if conn, err = net.FileConn(near); err != nil {
		far.Close()
		return nil, nil, err
	}
	return conn, far, nil
}

// Control calls use with the descriptor of a file or socket, and returns its error. File.Fd would switch the descriptor to
// blocking mode, and would not stop a concurrent Close.
func Control(c syscall.Conn, use func(fd int) error) (failure error) {
	raw, err := c.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) { failure = use(int(fd)) })
	}
	return cmp.Or(err, failure)
}

// Join copies between a and b in both directions, and passes on each half-close. It then closes both, and returns how many bytes
// each sent.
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

// Listener is a net.Listener whose connections come from calls of Give.
type Listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// NewListener returns a Listener whose Addr is addr.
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
