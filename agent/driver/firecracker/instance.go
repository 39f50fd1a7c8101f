package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"holdco/agent/keeper"
	"holdco/internal/channel"
)

const (
	// handshakeLimit outlasts the two seconds that Firecracker gives a guest to accept.
	handshakeLimit = 3 * time.Second
	// deathNotice is how long the news of a VMM's end may trail the closing of its sockets.
	deathNotice = time.Second
)

var errStopped = errors.New("the VM has stopped")

type instance struct {
	*keeper.Hold
	patience time.Duration
}

func (vm *instance) Channel(ctx context.Context) (net.Conn, error) {
	ctx, cancel := within(ctx, vm.patience)
	defer cancel()
	conn, err := vm.dialGuest(ctx)
	if err != nil {
		return nil, vm.explain(ctx, err)
	}
	return conn, nil
}

func (vm *instance) dialAPI(ctx context.Context) (net.Conn, error) {
	return redial(ctx, vm.Done(), func() (net.Conn, error) { return vm.Dial(ctx, apiSocket) })
}

func (vm *instance) dialGuest(ctx context.Context) (net.Conn, error) {
	return redial(ctx, vm.Done(), func() (net.Conn, error) {
		conn, err := vm.Dial(ctx, vsockSocket)
		if err != nil {
			return nil, err
		}
		if err := handshake(ctx, conn, channel.VsockPort); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	})
}

// explain adds the end of the console to an error.
func (vm *instance) explain(ctx context.Context, err error) error {
	select {
	case <-vm.Done():
		return fmt.Errorf("%w: %w", err, vm.Err())
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(deathNotice):
	}
	return fmt.Errorf("%w; its console ends:\n%s", err, vm.Log())
}

// redial tries until it succeeds, since nothing announces that a VMM or its guest has begun to listen. The
// pause is a share of the time spent so far: a quick boot is noticed quickly, and a slow one is not slowed.
func redial(ctx context.Context, stopped <-chan struct{}, dial func() (net.Conn, error)) (net.Conn, error) {
	for began := time.Now(); ; {
		if conn, err := dial(); err == nil {
			return conn, nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-stopped:
			return nil, errStopped
		case <-time.After(min(time.Millisecond+time.Since(began)/20, 500*time.Millisecond)):
		}
	}
}

// handshake asks the VMM to join conn to a port of the guest. It reads nothing past the VMM's reply.
func handshake(ctx context.Context, conn net.Conn, port int) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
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
