package server

import (
	"log/slog"
	"net/http"
	"net/http/httputil"

	"holdco/internal/node"
	"holdco/internal/pki"
)

// grpcProxy forwards gRPC calls from the --http port to this server's own mTLS port, without a client certificate. gRPC's own HTTP
// handler is not used, because it would buffer a body of any length from any caller.
func (s *Server) grpcProxy() http.Handler {
	transport := &http.Transport{TLSClientConfig: pki.Pinned(s.identity.Pin(), pki.Peer{Role: pki.Server}, pki.GRPC), Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	s.onClose(func() error { transport.CloseIdleConnections(); return nil })
	return &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "https", node.Local(s.config.Ports.TLS)
		},
		ModifyResponse: statusAsTrailer,
	}
}

// statusAsTrailer repairs a gRPC reply that has no message. gRPC sends such a reply as headers that also end the stream. The proxy
// sends the headers and the end separately, so the status has to move to the trailer.
func statusAsTrailer(answer *http.Response) error {
	if answer.Header.Get("Grpc-Status") != "" {
		answer.Trailer = answer.Header
		answer.Header = http.Header{"Content-Type": answer.Trailer["Content-Type"]}
		answer.Trailer.Del("Content-Type")
	}
	return nil
}
