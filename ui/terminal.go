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
	conn.SetReadLimit(maxPaste)
	ctx, cancel := context.WithCancel(v.ctx)
	defer cancel()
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
		Stdin: keys, Stdout: socketWriter{ctx, conn}, Resized: sizes,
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

// socketWriter sends each write as one binary WebSocket message.
type socketWriter struct {
	ctx  context.Context
	conn *websocket.Conn
}

func (s socketWriter) Write(p []byte) (int, error) {
	return len(p), s.conn.Write(s.ctx, websocket.MessageBinary, p)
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
