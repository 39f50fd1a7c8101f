package ui

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/asciicast"
	"holdco/internal/channel"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
)

// heartbeatInterval is how often the live socket sends a message. That lets a page tell a quiet cluster from a lost connection,
// and keeps proxies from closing the socket.
const heartbeatInterval = 15 * time.Second

// socket upgrades the request to a WebSocket. If it fails, as for a page of another origin, it sends the error and returns nil.
func (v *visit) socket() *websocket.Conn {
	conn, _ := websocket.Accept(v.w, v.r, nil) // Accept writes its own error response.
	return conn
}

// live serves a WebSocket that tells a page when something has changed, so that the page fetches itself again. The socket carries
// no content, which keeps all rendering in the server's templates.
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

const (
	maxPaste    = 1 << 20
	maxTerminal = 1000
)

func terminalPage(v *visit) (pageData, error) {
	shortName := v.r.PathValue("sandbox")
	v.Title, v.NoRedraw = v.Who(shortName), true
	v.w.Header().Set("Content-Security-Policy", terminalPolicy)
	return pageData{"ShortName": shortName, "Recording": v.r.PathValue("id")}, nil
}

func terminalSize(columns, rows uint32) *api.TerminalSize {
	return &api.TerminalSize{Columns: min(cmp.Or(columns, 80), maxTerminal), Rows: min(cmp.Or(rows, 24), maxTerminal)}
}

// shell connects a WebSocket to a shell in a sandbox. Binary messages carry the terminal's bytes. A text message from the page is
// a new size, and a text message to the page says how the shell ended.
func shell(v *visit) error {
	conn := v.socket()
	if conn == nil {
		return nil
	}
	defer conn.Close(websocket.StatusNormalClosure, "")
	ctx, cancel := context.WithCancel(v.ctx)
	defer cancel()
	screen := websocket.NetConn(ctx, conn, websocket.MessageBinary)
	conn.SetReadLimit(maxPaste) // This must follow NetConn, which lifts the limit.
	keys, typed := io.Pipe()
	defer keys.Close()
	sizes := make(chan *api.TerminalSize)
	go func() {
		defer cancel()
		readKeys(v.ctx, ctx.Done(), conn, typed, sizes)
	}()
	code, err := api.Run(ctx, v.EngineClient, api.Command{
		Attach: &api.ExecAttach{Sandbox: v.sandboxName(v.r.PathValue("sandbox")), Args: channel.BestShell, Term: "xterm-256color",
			Terminal: terminalSize(v.number("columns"), v.number("rows")), Reconnect: durationpb.New(time.Minute)},
		Stdin: keys, Stdout: screen, Resized: sizes,
	})
	ending := fmt.Sprintf("The shell ended with status %d.", code)
	if err != nil {
		ending = termtext.Line(status.Convert(err).Message())
	}
	_ = conn.Write(v.ctx, websocket.MessageText, []byte(ending)) // The page may have been closed.
	return nil
}

func readKeys(ctx context.Context, ended <-chan struct{}, conn *websocket.Conn, typed io.Writer, sizes chan<- *api.TerminalSize) {
	for {
		kind, data, err := conn.Read(ctx)
		if err == nil && kind == websocket.MessageBinary {
			_, err = typed.Write(data)
		}
		if err != nil {
			return
		}
		var size struct{ Columns, Rows uint32 }
		if kind == websocket.MessageText && json.Unmarshal(data, &size) == nil {
			select {
			case sizes <- terminalSize(size.Columns, size.Rows):
			case <-ended:
			}
		}
	}
}

// downloadRecording sends the recording of a shell as an asciicast file.
func downloadRecording(v *visit) error {
	sandbox, id := v.sandboxName(v.r.PathValue("sandbox")), v.r.PathValue("id")
	events, err := v.ListEvents(v.ctx, &api.ListEventsRequest{Firm: v.Firm.GetName(), Sandbox: sandbox, Kind: asciicast.Kind})
	if err != nil {
		return err
	}
	var file *asciicast.Writer
	err = rpc.Each(events.Recv, func(e *api.Event) error {
		frame := asciicast.Parse(e.GetDetail().AsMap())
		if frame.Recording != id {
			return nil
		}
		if file == nil {
			v.setDownloadHeaders(id+".cast", "")
			file = asciicast.NewWriter(v.w, sandbox)
		}
		return file.Add(e.GetTime().AsTime(), frame)
	})
	if file == nil {
		return cmp.Or(err, notFound("The record has no such recording."))
	} else if err != nil {
		panic(http.ErrAbortHandler) // The status has been sent, so only a broken connection can show that the file is incomplete.
	}
	return nil
}
