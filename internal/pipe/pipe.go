// Package pipe joins network connections to each other, and hands them to code that expects a listener. Servers, hosts and guests
// share it.
package pipe

import (
	"cmp"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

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

// Join copies between a and b in both directions, and passes on each half-close. It then closes both.
func Join(a, b net.Conn) {
	oneWay := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			to.Close()
		}
	}
	var done sync.WaitGroup
	done.Go(func() { oneWay(b, a) })
	oneWay(a, b)
	done.Wait()
	a.Close()
	b.Close()
}

// Listener is a net.Listener whose connections come from calls of Give.
type Listener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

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

func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *Listener) Addr() net.Addr { return l.addr }

func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// ServeHTTP serves a guest's HTTP requests on conn with server, until conn or ctx ends, and then closes conn. The caller sets the
// handler, and any timeout for a whole request.
func ServeHTTP(ctx context.Context, conn net.Conn, server *http.Server) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Close() })
	listener := NewListener(conn.LocalAddr())
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = time.Minute, time.Minute, 16<<10
	server.ErrorLog = log.New(io.Discard, "", 0) // a guest must not be able to fill the host's log
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			listener.Close()
		}
	}
	// A handler that has hijacked the connection, as for a WebSocket, outlasts Serve. The lock lets this function wait for it.
	var busy sync.RWMutex
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		busy.RLock()
		defer busy.RUnlock()
		handler.ServeHTTP(w, r)
	})
	go listener.Give(conn)
	_ = server.Serve(listener) // Serve returns when the listener is closed.
	busy.Lock()
	defer busy.Unlock()
}
