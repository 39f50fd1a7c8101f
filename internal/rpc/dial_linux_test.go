package rpc

import (
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// connected returns both ends of a connection on loopback.
func connected(t *testing.T, silence time.Duration) (near net.Conn, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = DialTCP(t.Context(), listener.Addr().String(), func() time.Duration { return silence }); err == nil {
		far, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

// dropPackets makes the kernel drop every packet for a socket, as a dead link would, until the returned function is called.
func dropPackets(t *testing.T, socket *net.TCPConn) (restore func()) {
	control := func(change func(fd int) error) {
		raw, err := socket.SyscallConn()
		if err == nil {
			_ = raw.Control(func(fd uintptr) { err = change(int(fd)) }) // This fails only for a closed socket.
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	control(func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET}})
	})
	return func() {
		control(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DETACH_FILTER, 0) })
	}
}

func TestASlowReaderKeepsItsConnection(t *testing.T) {
	t.Parallel()
	const size = 32 << 20 // more than the sockets' buffers hold
	near, far := connected(t, time.Second)
	go func() {
		time.Sleep(5 * time.Second)
		_, _ = io.CopyN(io.Discard, far, size) // If the read fails, the write below fails too.
	}()
	if _, err := near.Write(make([]byte, size)); err != nil {
		t.Error(err)
	}
}

func TestALostKeepaliveEndsNoConnection(t *testing.T) {
	t.Parallel()
	near, far := connected(t, serverSilenceTimeout)
	time.AfterFunc(1500*time.Millisecond, dropPackets(t, far))
	time.Sleep(4 * time.Second)
	if _, err := near.Write([]byte("still here")); err != nil {
		t.Error(err)
	}
}

func TestASilentPeerEndsTheConnection(t *testing.T) {
	for name, sent := range map[string]string{"idle": "", "with data under way": "anyone?"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			near, far := connected(t, serverSilenceTimeout)
			dropPackets(t, far)
			_, err := io.WriteString(near, sent)
			if err := errors.Join(err, near.SetDeadline(time.Now().Add(45*time.Second))); err != nil {
				t.Fatal(err)
			}
			if _, err := near.Read(make([]byte, 1)); !errors.Is(err, errSilent) {
				t.Errorf("the error is %v", err)
			}
		})
	}
}
