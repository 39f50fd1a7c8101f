package channel

import (
	"bytes"
	"io"
	"net"
	"path/filepath"
	"testing"

	"holdco/internal/pipe"
)

// carry returns the guest's end of a trunk, a way to dial its host's end, and where Carry's result arrives.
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
		// This is more than a stream's window, and the host's connection is no longer there to read it.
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
