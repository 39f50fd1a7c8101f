package pipe

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// ServeHTTP serves a guest's HTTP requests on conn with server, until conn or ctx ends, and then closes conn. The caller sets the
// handler, and any timeout for a whole request.
func ServeHTTP(ctx context.Context, conn net.Conn, server *http.Server) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Close() })
	listener := NewListener(conn.LocalAddr())
	server.BaseContext = func(net.Listener) context.Context { return ctx }
	server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = time.Minute, time.Minute, 16<<10
	server.ErrorLog = log.New(io.Discard, "", 0) // a guest must not be able to fill the host's log
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			listener.Close()
		}
	}
	// A handler that has hijacked the connection, as for a WebSocket, outlasts Serve. The lock lets this function wait for it.
	var busy sync.RWMutex
	handler := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		busy.RLock()
		defer busy.RUnlock()
		handler.ServeHTTP(w, r)
	})
	go listener.Give(conn)
	_ = server.Serve(listener) // it ends when the listener is closed
	busy.Lock()
	defer busy.Unlock()
}
