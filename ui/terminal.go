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
	"holdco/internal/termtext"
)

const (
	maxPaste    = 1 << 20
	maxTerminal = 1000
)

func terminalPage(v *visit) (facts, error) {
	place := v.r.PathValue("place")
	v.Title, v.Still = v.Who(place), true
	v.w.Header().Set("Content-Security-Policy", terminalPolicy)
	return facts{"Place": place, "Recording": v.r.PathValue("id")}, nil
}

func terminalSize(columns, rows uint32) *api.TerminalSize {
	return &api.TerminalSize{Columns: min(cmp.Or(columns, 80), maxTerminal), Rows: min(cmp.Or(rows, 24), maxTerminal)}
}

// shell carries a terminal's bytes as binary messages. Text is a new size from the page, or the last word to it.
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
		Attach: &api.ExecAttach{Sandbox: v.sandboxName(v.r.PathValue("place")), Args: channel.BestShell, Term: "xterm-256color",
			Terminal: terminalSize(v.number("columns"), v.number("rows")), Reconnect: durationpb.New(time.Minute)},
		Stdin: keys, Stdout: screen{ctx, conn}, Resized: sizes,
	})
	last := fmt.Sprintf("The shell ended with status %d.", code)
	if err != nil {
		last = termtext.Line(status.Convert(err).Message())
	}
	_ = conn.Write(v.ctx, websocket.MessageText, []byte(last)) // the page may be gone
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

type screen struct {
	ctx  context.Context
	conn *websocket.Conn
}

func (s screen) Write(p []byte) (int, error) {
	return len(p), s.conn.Write(s.ctx, websocket.MessageBinary, p)
}

// cast sends a recording as an asciicast file.
func cast(v *visit) error {
	sandbox, id := v.sandboxName(v.r.PathValue("place")), v.r.PathValue("id")
	events, err := v.ListEvents(v.ctx, &api.ListEventsRequest{Firm: v.Firm.GetName(), Sandbox: sandbox, Kind: asciicast.Kind})
	if err != nil {
		return err
	}
	var file *asciicast.Writer
	var failed error
	err = each(events.Recv, func(e *api.Event) bool {
		if frame := asciicast.Parse(e.GetDetail().AsMap()); frame.Recording == id {
			if file == nil {
				v.attach(id+".cast", "")
				file = asciicast.NewWriter(v.w, sandbox)
			}
			failed = file.Add(e.GetTime().AsTime(), frame)
		}
		return failed == nil
	})
	if file == nil {
		return cmp.Or(err, notFound("The record has no such recording."))
	} else if cmp.Or(err, failed) != nil {
		panic(http.ErrAbortHandler) // the only way left to say that the file is not whole
	}
	return nil
}
