package netguard

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func socketPair(t *testing.T) (near, far *net.TCPConn) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near, far = must(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn), must(listener.Accept()).(*net.TCPConn)
	for _, c := range []*net.TCPConn{near, far} {
		_ = c.SetDeadline(time.Now().Add(3 * testTimeout))
		t.Cleanup(func() { c.Close() })
	}
	return near, far
}

// copying is a call of conn.copyTo in progress, with the sockets at its two ends.
type copying struct {
	sender, receiver *net.TCPConn
	from, to         *conn
	reading, writing error
	done             chan struct{}
}

func startCopying(t *testing.T, unread []byte) *copying {
	c := &copying{from: &conn{unread: unread}, to: &conn{}, done: make(chan struct{})}
	c.sender, c.from.Conn = socketPair(t)
	c.receiver, c.to.Conn = socketPair(t)
	go func() {
		defer close(c.done)
		c.reading, c.writing = c.from.copyTo(c.to)
		_ = c.to.CloseWrite()
	}()
	return c
}

// checkCopy sends random bytes in pieces, and checks that exactly those bytes arrive. It also sends a TCP urgent byte, which
// must be dropped.
func checkCopy(t *testing.T, seed byte) {
	source := rand.NewChaCha8([32]byte{seed})
	random, data := rand.New(source), make([]byte, 4<<20)
	_, _ = source.Read(data)
	ahead := random.IntN(3) * bufferSize
	c := startCopying(t, data[:ahead])
	go func() {
		defer c.sender.CloseWrite() //nolint:errcheck // A failure makes the receiver's check fail.
		urgentAt := random.IntN(len(data))
		for rest := data[ahead:]; len(rest) > 0; {
			n, err := c.sender.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(21)))])
			if rest = rest[n:]; err != nil {
				return
			}
			if len(rest) < urgentAt {
				urgentAt = 0
				_ = must(c.sender.SyscallConn()).Write(func(fd uintptr) bool { return unix.Send(int(fd), []byte{'!'}, unix.MSG_OOB) == nil })
			}
		}
	}()
	got, err := io.ReadAll(c.receiver)
	<-c.done
	if err != nil || c.reading != nil || c.writing != nil || !bytes.Equal(got, data) {
		t.Errorf("seed %d: got %d bytes that differ from the %d sent, or errors: %v, %v, %v", seed, len(got), len(data), err, c.reading, c.writing)
	}
	if in, out := c.from.in.Load(), c.to.out.Load(); in != int64(len(data)-ahead) || out != int64(len(data)) {
		t.Errorf("seed %d: counted %d in and %d out", seed, in, out)
	}
}

func TestSplicingPassesWhatCopyingWould(t *testing.T) {
	var streams sync.WaitGroup
	for seed := range byte(maxPipes + 4) {
		streams.Go(func() { checkCopy(t, seed) })
	}
	streams.Wait()
	if len(pipes.free) == 0 {
		t.Error("nothing was spliced")
	}
}

func TestACutStreamLeavesNothingForTheNext(t *testing.T) {
	for seed := range byte(4) {
		c := startCopying(t, nil)
		_ = c.sender.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		for chunk, err := bytes.Repeat([]byte("private "), 1<<17), error(nil); err == nil; { // Keep writing until every buffer is full.
			_, err = c.sender.Write(chunk)
		}
		reset(c.receiver)
		if <-c.done; c.reading != nil || c.writing == nil {
			t.Errorf("reading: %v; writing: %v", c.reading, c.writing)
		}
		for range len(pipes.free) {
			p := <-pipes.free
			if n, _ := unix.Read(p.out, make([]byte, 1)); n > 0 {
				t.Error("a free pipe has bytes in it")
			}
			pipes.free <- p
		}
		checkCopy(t, seed)
	}
}

func TestAResetInTheMiddleOfSplicingIsNoCleanEnd(t *testing.T) {
	for range 20 {
		c := startCopying(t, nil)
		go func() {
			_, _ = c.sender.Write(make([]byte, 4<<20))
			reset(c.sender)
		}()
		_, _ = io.Copy(io.Discard, c.receiver)
		if <-c.done; c.reading == nil || c.writing != nil {
			t.Fatalf("reading: %v; writing: %v", c.reading, c.writing)
		}
	}
}
