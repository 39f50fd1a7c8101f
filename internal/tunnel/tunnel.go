// Package tunnel opens a connection to a service of a sandbox on another node. It decides nothing: the agent
// at the far end does.
package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	// peerSilence is how long the other host's kernel may fail to answer.
	peerSilence = 5 * time.Second
	maxFrame    = 4 << 10
)

// ErrUnreachable comes from Open when the agent could not be reached at all.
var ErrUnreachable = errors.New("the host is unreachable")

// Open returns a connection once the agent at address has taken the request.
func Open(ctx context.Context, config *tls.Config, address string, request *wire.Tunnel) (*tls.Conn, error) {
	dialer := tls.Dialer{NetDialer: rpc.Dialer(peerSilence), Config: config}
	tunnel, err := dialer.DialContext(ctx, "tcp", address)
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
	return tunnel.(*tls.Conn), nil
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
