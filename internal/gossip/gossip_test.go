package gossip

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"

	"holdco/internal/node"
	"holdco/internal/pki"
)

func start(t *testing.T, name string, key byte) (*Pool, string) {
	ports, err := node.Bind(node.Settings{Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	address := node.Local(ports.TLS)
	pool, err := Start(pki.Peer{Role: pki.Server, Name: name}, address, bytes.Repeat([]byte{key}, 32), ports, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pool.Close(); ports.Close() })
	return pool, address
}

func TestGossipTakesTheClustersKey(t *testing.T) {
	_, address := start(t, "first", 1)
	for key, welcome := range map[byte]bool{1: true, 2: false} {
		pool, _ := start(t, "second", key)
		if _, err := pool.list.Join([]string{gossipAddress(address)}); (err == nil) != welcome || slices.Contains(pool.Servers(), address) != welcome {
			t.Errorf("with key %d, joining gives %v and the servers %v", key, err, pool.Servers())
		}
	}
}

func TestGossipIsEncrypted(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	pool, _ := start(t, "a-telling-name", 1)
	go pool.list.Join([]string{listener.Addr().String()}) //nolint:errcheck // The join fails, since the listener never answers.
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	const encryptedMessage = 10 // memberlist's type byte for an encrypted message
	heard := make([]byte, 4096)
	if n, err := conn.Read(heard); err != nil || heard[0] != encryptedMessage || bytes.Contains(heard[:n], []byte("telling")) {
		t.Errorf("it sent %q, with the error %v", heard[:n], err)
	}
}

func TestLittleIsReadOfAStrangersStream(t *testing.T) {
	ports, err := node.Bind(node.Settings{Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer ports.Close()
	transport := newTransport(ports, nil)
	defer transport.Shutdown() //nolint:errcheck // The test is over.
	stranger, err := net.Dial("tcp", ports.GossipTCP.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer stranger.Close()
		_, _ = stranger.Write(make([]byte, 2*maxStream)) // The write fails once the transport stops reading.
	}()
	conn := <-transport.StreamCh()
	defer conn.Close()
	if read, err := io.Copy(io.Discard, conn); read != maxStream {
		t.Errorf("%d bytes were read: %v", read, err)
	}
}
