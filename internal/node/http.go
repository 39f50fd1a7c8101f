package node

import (
	"log/slog"
	"net"
	"net/http"
	"time"
)

// MaxHeaders bounds the headers of a request, because they are read before the sender is authenticated.
const MaxHeaders = 128 << 10

// ServeHTTP serves HTTP/1 and unencrypted HTTP/2 on listener until the server is closed.
func ServeHTTP(listener net.Listener, handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler: handler, Protocols: new(http.Protocols),
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: MaxHeaders,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(listener) //nolint:errcheck // It returns only when it is closed.
	return server
}
