package pki

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"
)

const (
	handshakeTimeout = 20 * time.Second
	acceptBackoff    = 50 * time.Millisecond
)

// Accept serves TLS on listener until it is closed. For each connection whose handshake completes, it calls handle on a new
// goroutine.
func Accept(listener net.Listener, config *tls.Config, handle func(*tls.Conn)) {
	for {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil { // The error is temporary, such as running out of file descriptors.
			time.Sleep(acceptBackoff)
			continue
		}
		go func() {
			conn := tls.Server(raw, config)
			ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
			defer cancel()
			if conn.HandshakeContext(ctx) != nil {
				conn.Close()
				return
			}
			handle(conn)
		}()
	}
}
