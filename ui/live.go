package ui

import (
	"context"
	"time"

	"github.com/coder/websocket"

	"holdco/api"
	"holdco/internal/rpc"
)

// heartbeatInterval is how often the live socket sends a message. That lets a page tell a quiet cluster from a lost connection,
// and keeps proxies from closing the socket.
const heartbeatInterval = 15 * time.Second

// socket upgrades the request to a WebSocket. If it fails, as for a page of another origin, it sends the error and returns nil.
func (v *visit) socket() *websocket.Conn {
	conn, _ := websocket.Accept(v.w, v.r, nil) // Accept writes its own error response.
	return conn
}

// live tells a page when to fetch itself again. The socket carries no content, so pages are only ever drawn by their templates.
func live(v *visit) error {
	conn := v.socket()
	if conn == nil {
		return nil
	}
	defer conn.Close(websocket.StatusGoingAway, "")
	ctx, cancel := context.WithCancel(conn.CloseRead(v.ctx))
	defer cancel()
	send := func(word string) error { return conn.Write(ctx, websocket.MessageText, []byte(word)) }
	go func() {
		for rpc.Sleep(ctx, heartbeatInterval) {
			_ = send("here")
		}
	}()
	// Errors are ignored, because the page reconnects whenever the socket closes.
	if changes, err := v.WatchFirms(ctx, &api.WatchFirmsRequest{Name: v.Query("firm")}); err == nil {
		_ = rpc.Each(changes.Recv, func(*api.Change) error { return send("changed") })
	}
	return nil
}
