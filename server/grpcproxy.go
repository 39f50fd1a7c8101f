package server

import (
	"log/slog"
	"net/http"
	"net/http/httputil"

	"holdco/internal/node"
	"holdco/internal/pki"
)

// grpcProxy passes gRPC calls from the --http port to this server's own mTLS port, with no certificate. gRPC's own HTTP
// handler would read a body into memory as fast as it came, whoever sent it and however long it was.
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

// statusAsTrailer mends an answer with no message. gRPC sends that as headers which end the stream, and a proxy
// sends headers and the end apart.
func statusAsTrailer(answer *http.Response) error {
	if answer.Header.Get("Grpc-Status") != "" {
		answer.Trailer = answer.Header
		answer.Header = http.Header{"Content-Type": answer.Trailer["Content-Type"]}
		answer.Trailer.Del("Content-Type")
	}
	return nil
}
