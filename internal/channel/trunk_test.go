package channel

import (
	"bytes"
	"io"
	"net"
	"path/filepath"
	"testing"

	"holdco/internal/pipe"
)

// carry runs Carry on a socket pair. It returns the guest's end of the trunk, a function that opens a new connection through the
// host's end, and a channel that receives Carry's result.
func carry(t *testing.T) (port net.Conn, dial func() net.Conn, ended <-chan error) {
	host, port, err := pipe.Pair()
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close(); host.Close(); port.Close() })
	result := make(chan error, 1)
	go func() { result <- Carry(host, l) }()
	return port, func() net.Conn {
		conn, err := net.Dial("unix", l.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}, result
}

func TestTrunkOutlastsAHostThatLeaves(t *testing.T) {
	port, dial, ended := carry(t)
	l, err := ListenTrunk(port)
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		conn := dial()
		stream, err := l.Accept()
		if err != nil {
			t.Fatal(err)
		}
		_, _ = conn.Write([]byte("half a mess"))
		conn.Close()
		// The write is larger than a yamux window and the host's connection has closed, so it finishes only if Carry drains the stream.
		if _, err := stream.Write(make([]byte, 1<<20)); err != nil {
			t.Error(err)
		}
		if got, err := io.ReadAll(stream); string(got) != "half a mess" || err != nil {
			t.Errorf("the guest read %q, %v", got, err)
		}
		stream.Close()
	}
	if l.Close(); <-ended != nil {
		t.Error("a guest that only ended was blamed")
	}
}

func TestGarbledTrunkEnds(t *testing.T) {
	for name, junk := range map[string][]byte{
		"noise":               bytes.Repeat([]byte{0xee}, 64),
		"a ping":              {version, 0, yamuxPing, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0},
		"a stream of its own": {version, 0, 1, 0, 1, 0, 0, 0, 2, 0, 0, 0, 0},
	} {
		port, _, ended := carry(t)
		_, _ = port.Write(junk)
		if <-ended == nil {
			t.Errorf("%s was let through", name)
		}
	}
}
