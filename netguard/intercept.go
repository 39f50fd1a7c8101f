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

// interception is the state of a flow whose requests are read. Its upstream connections serve
// that flow alone, so that closing it closes all that was done in its name.
type interception struct {
	errorReply *errorReply // if set, the answer to every request
	// An upgrade needs HTTP/1.1, whatever the server would rather speak.
	transport, upgrades *http.Transport
	// Each request holds inUse for reading, and the flow's end takes it for good.
	inUse sync.RWMutex
}

type flowKey struct{}

// uploadWindow keeps what an HTTP/2 stream has in flight below what a guest's socket holds. libcurl
// 7.88, which is Debian 12's, sends bytes twice if its socket fills, and so corrupts a large git push.
// It also leaves room for a connection's other streams when one is not being read.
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

// intercept serves the guest's requests until it hangs up; with a notice, it answers with that.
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
		host = f.to.Addr().String() // which is what a client that sends no name checks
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

// newTransport ignores the address in a request's URL: all that it can reach is the flow's destination.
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
