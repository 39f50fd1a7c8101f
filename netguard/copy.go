package netguard

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"
)

type bufferPool struct{ sync.Pool }

const bufferSize = 32 << 10

var buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferSize]byte) }}}

func (p *bufferPool) Get() []byte  { return p.Pool.Get().(*[bufferSize]byte)[:] }
func (p *bufferPool) Put(b []byte) { p.Pool.Put((*[bufferSize]byte)(b)) }

// copyTo copies from c to another connection until EOF or an error, and returns the read error and the write error separately.
//
// Once a read fills the buffer, the rest is spliced, which avoids copying through user space. io.Copy would splice too, but it
// holds a pipe for as long as the connection lasts, and mistakes TCP's urgent mark for the end of the stream.
func (c *conn) copyTo(to *conn) (reading, writing error) {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	for reading == nil && writing == nil {
		var n int
		if n, reading = c.Read(buffer); n > 0 {
			_, writing = to.Write(buffer[:n])
		}
		if n == len(buffer) && reading == nil && writing == nil && len(c.unread) == 0 {
			reading, writing = c.spliceTo(to)
		}
	}
	if errors.Is(reading, io.EOF) {
		reading = nil
	}
	return reading, writing
}

// spliceTo moves bytes with splice(2) until c has something that needs an ordinary read (EOF or an urgent mark), or no pipe is
// free. It does nothing unless both connections are sockets.
func (c *conn) spliceTo(to *conn) (reading, writing error) {
	source, sink := c.raw(), to.raw()
	if source == nil || sink == nil {
		return nil, nil
	}
	var p *kernelPipe // taken from the pool only while it holds bytes
	var held int
	var failure error
	fill := func(fd uintptr) bool {
		p, failure = pipes.take(), nil
		if p == nil {
			return true
		}
		if held, failure = splice(int(fd), p.in, pipeSize); held > 0 {
			return true
		}
		pipes.give(p, true)
		if errors.Is(failure, unix.EAGAIN) { // splice also returns EAGAIN at an urgent mark that has data behind it
			_, _, failure = unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		}
		return !errors.Is(failure, unix.EAGAIN)
	}
	drain := func(fd uintptr) bool {
		for failure = nil; held > 0 && failure == nil; {
			var n int
			n, failure = splice(p.out, int(fd), held)
			held -= n
			to.out.Add(int64(n))
		}
		return !errors.Is(failure, unix.EAGAIN)
	}
	for writing == nil {
		if err := source.Read(fill); held == 0 {
			return cmp.Or(err, os.NewSyscallError("splice", failure)), nil
		}
		c.in.Add(int64(held))
		err := sink.Write(drain)
		writing = cmp.Or(err, os.NewSyscallError("splice", failure))
		pipes.give(p, held == 0)
	}
	return nil, writing
}

func (c *conn) raw() syscall.RawConn {
	if socket, ok := c.Conn.(syscall.Conn); ok {
		if raw, err := socket.SyscallConn(); err == nil {
			return raw
		}
	}
	return nil
}

func splice(from, to, most int) (int, error) {
	for {
		if n, err := unix.Splice(from, nil, to, nil, most, unix.SPLICE_F_NONBLOCK); !errors.Is(err, unix.EINTR) {
			return int(max(n, 0)), err
		}
	}
}

// Splicing goes through kernel pipes. Once a user's pipes exceed a quota (64 MiB by default), Linux makes that user's new pipes
// tiny, so these limits keep netguard to a quarter of the quota.
const (
	maxPipes = 16
	pipeSize = 1 << 20
)

type kernelPipe struct{ out, in int }

// pipePool is shared by all sandboxes. If one sandbox's connections hold every pipe, the others fall back to plain copying.
type pipePool struct {
	open *semaphore.Weighted
	free chan *kernelPipe
}

var pipes = pipePool{open: semaphore.NewWeighted(maxPipes), free: make(chan *kernelPipe, maxPipes)}

// take returns an empty pipe, or nil if none is available.
func (pool *pipePool) take() *kernelPipe {
	select {
	case p := <-pool.free:
		return p
	default:
	}
	if !pool.open.TryAcquire(1) {
		return nil
	}
	var fds [2]int
	if unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		pool.open.Release(1)
		return nil
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // if this fails, the default size still works
	return &kernelPipe{fds[0], fds[1]}
}

// give returns a pipe to the pool. A pipe that isn't empty is closed instead, or its bytes would go to another connection.
func (pool *pipePool) give(p *kernelPipe, empty bool) {
	if empty {
		pool.free <- p
		return
	}
	_, _ = unix.Close(p.out), unix.Close(p.in)
	pool.open.Release(1)
}
