// Package tunnel opens a TLS connection to a service of a sandbox on another host. Agents and servers both use it. It
// decides nothing: the agent at the far end admits or refuses the tunnel.
package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	// peerTimeout is how long the other host's kernel may fail to acknowledge packets before the tunnel breaks.
	peerTimeout = 5 * time.Second
	maxFrame    = 4 << 10
)

// ErrUnreachable comes from Open when the agent could not be reached at all.
var ErrUnreachable = errors.New("the host is unreachable")

var errBroken = errors.New("the tunnel broke before its service had finished")

// Open returns a connection once the agent at address has admitted the request. Reading it gives io.EOF only if that agent
// closed the tunnel cleanly.
func Open(ctx context.Context, config *tls.Config, address string, request *wire.Tunnel) (*tls.Conn, error) {
	tunnel, err := dial(ctx, config, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	keep := context.AfterFunc(ctx, func() { tunnel.Close() })
	var reply wire.TunnelReply
	if _, err = protodelim.MarshalTo(tunnel, request); err == nil {
		err = ReadFrame(tunnel, &reply)
	}
	if err == nil && reply.GetRefusal() != "" {
		err = errors.New(reply.GetRefusal())
	}
	if !keep() || err != nil {
		tunnel.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	return tunnel, nil
}

func dial(ctx context.Context, config *tls.Config, address string) (*tls.Conn, error) {
	socket, err := rpc.DialTCP(ctx, address, func() time.Duration { return peerTimeout })
	if err != nil {
		return nil, err
	}
	tunnel := tls.Client(strictEOFConn{socket}, config)
	if err := tunnel.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, err
	}
	return tunnel, nil
}

// strictEOFConn keeps the death of the far agent from looking like a clean end of the tunnel. A dead agent's kernel closes the TCP
// socket, which crypto/tls would report as io.EOF. So this turns the socket's EOF into an error. A clean TLS close is unaffected,
// since crypto/tls stops reading at the close alert.
type strictEOFConn struct{ net.Conn }

func (c strictEOFConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		err = errBroken
	}
	return n, err
}

// ReadFrame reads one message of a tunnel and not a byte more, since what follows belongs to the service.
func ReadFrame(r io.Reader, message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxFrame}.UnmarshalFrom(unbuffered{r}, message)
}

type unbuffered struct{ io.Reader }

func (u unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(u, b[:])
	return b[0], err
}

const probeTimeout = 4 * time.Second

// Probe returns nil if the agent that config names answers at address.
func Probe(ctx context.Context, config *tls.Config, address string) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := dial(ctx, config, address)
	if err == nil {
		conn.Close()
	}
	return err
}

// Cause describes an error of Probe, without the addresses and ports that differ from one try to the next.
func Cause(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return strings.ToValidUTF8(err.Error(), "?")
}

// Counted wraps a tunnel to count its bytes. The first Close calls ended with the totals.
func Counted(tunnel *tls.Conn, ended func(sent, received int64)) net.Conn {
	return &counted{Conn: tunnel, ended: ended}
}

type counted struct {
	*tls.Conn
	sent, received atomic.Int64
	ended          func(sent, received int64)
	once           sync.Once
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent.Add(int64(n))
	return n, err
}

// CloseWrite half closes the tunnel. If the TLS alert for that can't be sent, it closes the whole tunnel.
func (c *counted) CloseWrite() error {
	err := c.Conn.CloseWrite()
	if err != nil {
		c.NetConn().Close()
	}
	return err
}

// Close sends no TLS close alert, so that the peer can't mistake an aborted tunnel for a finished one. It also means that a policy
// change which closes tunnels does not wait for the other host to read an alert.
func (c *counted) Close() error {
	defer c.once.Do(func() { c.ended(c.sent.Load(), c.received.Load()) })
	return c.NetConn().Close()
}
