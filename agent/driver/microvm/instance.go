package microvm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// exitNoticeDelay is the longest expected gap between a VMM's sockets closing and the agent learning that the VMM has exited.
const exitNoticeDelay = time.Second

// ErrNoAnswer means that a VM neither answered nor stopped.
var ErrNoAnswer = errors.New("the VM did not answer")

var errStopped = errors.New("the VM has stopped")

// Dialer makes one attempt to reach the init of a VM.
type Dialer func(context.Context, *keeper.Handle) (net.Conn, error)

type instance struct {
	*keeper.Handle
	dial Dialer
}

func (vm *instance) Channel(ctx context.Context) (net.Conn, error) {
	ctx, cancel := withBootTimeout(ctx, bootTimeout)
	defer cancel()
	conn, err := vm.dialGuest(ctx)
	if err != nil {
		return nil, vm.explain(ctx, err)
	}
	return conn, nil
}

func (vm *instance) dialGuest(ctx context.Context) (net.Conn, error) {
	return Redial(ctx, vm.Done(), func() (net.Conn, error) { return vm.dial(ctx, vm.Handle) })
}

// withChannel waits for the VM's init, and calls use with a channel to it.
func (vm *instance) withChannel(ctx context.Context, use func(*channel.Client) error) error {
	conn, err := vm.dialGuest(ctx)
	if err != nil {
		return err
	}
	client, err := channel.Connect(ctx, conn)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func withBootTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %s", ErrNoAnswer, limit))
}

// explain adds the VM's last console output to an error.
func (vm *instance) explain(ctx context.Context, err error) error {
	select {
	case <-vm.Done():
		return fmt.Errorf("%w: %w", err, vm.Err())
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-time.After(exitNoticeDelay):
	}
	return fmt.Errorf("%w; its console ends:\n%s", err, vm.Log())
}

// Redial calls dial until it succeeds, since nothing announces that a VMM or its guest has begun to listen. The pause
// between tries grows with the time spent so far, so a quick boot is noticed quickly and a slow boot is not slowed further.
func Redial(ctx context.Context, stopped <-chan struct{}, dial func() (net.Conn, error)) (net.Conn, error) {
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
