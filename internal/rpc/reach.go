package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"holdco/internal/pki"
)

const reachTimeout = 10 * time.Second

// Reach finds a server that answers with a valid certificate, and returns the local IP address of the connection to it. Call it
// before Dial to give a person a useful error, because gRPC reduces the cause of a failed connection to text.
func Reach(ctx context.Context, servers []string, config *tls.Config) (net.IP, error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	type attempt struct {
		local net.IP
		err   error
	}
	attempts := make(chan attempt, len(servers))
	for _, server := range servers {
		go func() {
			conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", server)
			if err != nil {
				attempts <- attempt{err: err}
				return
			}
			defer conn.Close()
			attempts <- attempt{local: conn.LocalAddr().(*net.TCPAddr).IP}
		}()
	}
	cause := errors.New("no address is known")
	for range servers {
		a := <-attempts
		if a.err == nil {
			return a.local, nil
		}
		if !errors.Is(cause, pki.ErrOtherCluster) {
			cause = a.err
		}
	}
	where := strings.Join(servers, ", ")
	if errors.Is(cause, pki.ErrOtherCluster) {
		return nil, fmt.Errorf("a server answers at %s, but %w; make a token on that cluster with `holdco token create`", where, cause)
	}
	var op *net.OpError
	if errors.As(cause, &op) {
		cause = op.Err
	}
	return nil, fmt.Errorf("no server answers at %s (%w); check that one is running, and that its port is open to this machine", where, cause)
}
