package netguard

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"

	"holdco/netguard/internal/sniff"
)

// interception is the state of a flow whose requests netguard reads. Its upstream connections are not shared with other flows, so
// closing the flow ends everything that was sent for it.
type interception struct {
	errorReply *errorReply // if set, the answer to every request
	// transport forwards requests. upgrades forwards WebSocket requests, which need HTTP/1.1 even if the server prefers HTTP/2.
	transport, upgrades *http.Transport
	// inUse lets the flow wait for its requests before it ends. Each request holds a read lock. The flow then takes the write lock
	// and keeps it, so that no further request can start.
	inUse sync.RWMutex
}

type flowKey struct{}

// uploadWindow keeps the bytes in flight on an HTTP/2 stream below the size of a guest's socket buffer. Debian 12's libcurl 7.88
// sends bytes twice if its socket fills, which corrupts a large git push. A small window also leaves room for a connection's
// other streams when one stream is not being read.
const uploadWindow = 64<<10 - 1

func (l *Link) newWebServer() *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Protocols: &protocols,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: 64 << 10,
			MaxReceiveBufferPerStream: uploadWindow, MaxReceiveBufferPerConnection: 1 << 20,
		},
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: l.guard.limits.openingTimeout, IdleTimeout: idleTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(l.guard.config.Log.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			if secure, ok := c.(*tls.Conn); ok {
				c = secure.NetConn()
			}
			return context.WithValue(ctx, flowKey{}, c.(*conn).flow)
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if f := r.Context().Value(flowKey{}).(*flow); f.interception.inUse.TryRLock() {
				defer f.interception.inUse.RUnlock()
				f.handle(w, r)
			}
		}),
	}
}

// intercept serves the guest's HTTP requests until the guest hangs up. If n is not nil, every request gets that error.
func (f *flow) intercept(n *errorReply) {
	f.interception = &interception{errorReply: n, transport: f.newTransport(true), upgrades: f.newTransport(false)}
	var guest net.Conn = f.guest
	if f.isTLS() {
		secure, err := f.terminateTLS()
		if err != nil {
			f.noteFailure(fmt.Errorf("TLS with the guest failed, as it does if a client doesn't trust Holdco's CA: %w", err))
			return
		}
		guest = secure
	}
	f.link.intercepted.Give(guest)
	<-f.guestClosed
	f.interception.inUse.Lock()
	f.interception.transport.CloseIdleConnections()
}

func (f *flow) isTLS() bool { return f.opening.Protocol == sniff.TLS }

func (f *flow) terminateTLS() (*tls.Conn, error) {
	host := f.dest.host
	if f.opening.Host == "" && f.interception.errorReply != nil {
		host = f.to.Addr().String() // A client that sends no server name expects a certificate for the address.
	}
	leaf, err := f.link.guard.config.CA.leaf(host)
	if err != nil {
		return nil, err
	}
	secure := tls.Server(f.guest, &tls.Config{
		Certificates: []tls.Certificate{*leaf}, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true,
	})
	ctx, cancel := context.WithTimeout(f.ctx, f.link.guard.limits.openingTimeout)
	defer cancel()
	return secure, secure.HandshakeContext(ctx)
}

// newTransport returns a transport that dials only the flow's destination, whatever host a request's URL names.
func (f *flow) newTransport(http2 bool) *http.Transport {
	var protocols http.Protocols
	offer := []string{"http/1.1"}
	protocols.SetHTTP1(f.opening.Protocol != sniff.H2C)
	protocols.SetUnencryptedHTTP2(f.opening.Protocol == sniff.H2C)
	if http2 && f.isTLS() {
		protocols.SetHTTP2(true)
		offer = []string{"h2", "http/1.1"}
	}
	return &http.Transport{
		Protocols: &protocols, DisableCompression: true, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: 4,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			upstream, err := f.dial(ctx)
			if err != nil {
				return nil, err
			}
			return upstream.conn, nil
		},
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			upstream, err := f.dial(ctx)
			if err != nil {
				return nil, err
			}
			secure := tls.Client(upstream.conn, &tls.Config{ServerName: f.dest.host, RootCAs: upstream.roots, NextProtos: offer})
			if err := secure.HandshakeContext(ctx); err != nil {
				upstream.Close()
				return nil, err
			}
			return secure, nil
		},
	}
}
