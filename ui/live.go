package ui

import (
	"context"
	"time"

	"github.com/coder/websocket"

	"holdco/api"
)

// heartbeat lets a page tell a quiet cluster from a lost one, and keeps proxies from closing the socket.
const heartbeat = 15 * time.Second

// socket upgrades the request. It has answered if it returns nil, as it does to a page of another origin.
func (v *visit) socket() *websocket.Conn {
	conn, _ := websocket.Accept(v.w, v.r, nil) // it writes its own errors
	return conn
}

// live tells a page when to read itself again. It carries no content, so pages have one way of being drawn.
func live(v *visit) error {
	conn := v.socket()
	if conn == nil {
		return nil
	}
	defer conn.Close(websocket.StatusGoingAway, "")
	ctx, cancel := context.WithCancel(conn.CloseRead(v.ctx))
	defer cancel()
	say := func(word string) bool { return conn.Write(ctx, websocket.MessageText, []byte(word)) == nil }
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(heartbeat):
				say("here")
			}
		}
	}()
	// However this ends, the page connects again.
	if changes, err := v.WatchFirms(ctx, &api.WatchFirmsRequest{Name: v.Query("firm")}); err == nil {
		_ = each(changes.Recv, func(*api.Change) bool { return say("changed") })
	}
	return nil
}
