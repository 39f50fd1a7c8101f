package gossip

import (
	"errors"
	"io"
	"net"
	"time"

	"github.com/hashicorp/memberlist"

	"holdco/internal/node"
)

const (
	maxPacket = 65536
	// maxStream bounds how much memberlist reads from a stream, since it reads before it can tell whether the sender has the key.
	// The state of one node takes about 150 bytes.
	maxStream = 2 << 20
)

// transport runs memberlist on sockets that are already bound. memberlist's own transport binds them itself, and returns an error from
// which we could not tell the user that a port is in use.
type transport struct {
	ports     *node.Ports
	advertise *net.TCPAddr
	packets   chan *memberlist.Packet
	streams   chan net.Conn
	stopped   chan struct{}
}

func newTransport(ports *node.Ports, advertise *net.TCPAddr) *transport {
	t := &transport{ports, advertise, make(chan *memberlist.Packet), make(chan net.Conn), make(chan struct{})}
	buffer := make([]byte, maxPacket)
	go pump(t.packets, t.stopped, func() (*memberlist.Packet, error) {
		n, from, err := ports.GossipUDP.ReadFrom(buffer)
		return &memberlist.Packet{Buf: append([]byte(nil), buffer[:n]...), From: from, Timestamp: time.Now()}, err
	})
	go pump(t.streams, t.stopped, func() (net.Conn, error) {
		conn, err := ports.GossipTCP.Accept()
		return limitedConn{conn, io.LimitReader(conn, maxStream)}, err
	})
	return t
}

type limitedConn struct {
	net.Conn
	limited io.Reader
}

func (c limitedConn) Read(p []byte) (int, error) { return c.limited.Read(p) }

func pump[T any](to chan<- T, stopped <-chan struct{}, next func() (T, error)) {
	for {
		item, err := next()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond)
			continue
		}
		select {
		case to <- item:
		case <-stopped:
			return
		}
	}
}

func (t *transport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	if v4 := t.advertise.IP.To4(); v4 != nil {
		return v4, t.advertise.Port, nil
	}
	return t.advertise.IP, t.advertise.Port, nil
}

func (t *transport) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := net.ResolveUDPAddr("udp", address)
	if err == nil {
		_, err = t.ports.GossipUDP.WriteTo(packet, to)
	}
	return time.Now(), err
}

func (t *transport) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	return net.DialTimeout("tcp", address, timeout)
}

func (t *transport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t *transport) StreamCh() <-chan net.Conn { return t.streams }

func (t *transport) Shutdown() error {
	close(t.stopped)
	return errors.Join(t.ports.GossipTCP.Close(), t.ports.GossipUDP.Close())
}
