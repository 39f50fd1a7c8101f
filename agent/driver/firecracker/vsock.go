package firecracker

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// handshakeTimeout is longer than the two seconds that Firecracker gives a guest to accept a connection.
const handshakeTimeout = 3 * time.Second

func dialGuest(ctx context.Context, vm *keeper.Handle) (net.Conn, error) {
	conn, err := vm.Dial(ctx, vsockSocket)
	if err != nil {
		return nil, err
	}
	if err := handshake(ctx, conn, channel.VsockPort); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// handshake asks the VMM to connect conn to a vsock port of the guest. It reads nothing past the VMM's reply.
func handshake(ctx context.Context, conn net.Conn, port int) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	var reply string
	for next := make([]byte, 1); next[0] != '\n' && len(reply) < len("OK 4294967295\n"); reply += string(next) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	if !strings.HasPrefix(reply, "OK ") || !strings.HasSuffix(reply, "\n") {
		return fmt.Errorf("the VMM answered a vsock connection with %q", reply)
	}
	if !stop() {
		return ctx.Err()
	}
	return nil
}
