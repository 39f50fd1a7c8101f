package tunnel

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"
)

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
