// Package toolserver runs on a host, where it answers the tool calls that come from a worker's sandbox (see toolrpc).
// The sandbox is untrusted, so this package limits the size, number and duration of requests.
package toolserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"holdco/office/internal/prompt"
	"holdco/office/internal/toolrpc"
)

const (
	maxConnections = 8
	maxName        = 128
	// ioTimeout is how long a guest may take to send a request, and also how long it may take to read the response.
	ioTimeout = 10 * time.Second
	// callTimeout is long enough to copy a large file, and to wait out an election of a new leader.
	callTimeout = 2 * time.Minute
)

// Serve answers a guest's calls until ctx ends, when it returns nil, or until l fails. It closes l, and returns only once no call
// is running. The guest never sees the text of an error from o.
func Serve(ctx context.Context, l net.Listener, o toolrpc.Host) error {
	var running sync.WaitGroup
	defer running.Wait()
	calls, cancel := context.WithCancel(ctx)
	defer cancel()
	l = netutil.LimitListener(l, maxConnections)
	defer l.Close()
	context.AfterFunc(calls, func() { l.Close() })

	for {
		conn, err := l.Accept()
		if err != nil {
			if ctx.Err() != nil {
				return nil // Closing the listener is how ctx stops Accept.
			}
			return fmt.Errorf("accept an office call: %w", err)
		}
		running.Go(func() { serveConn(calls, conn, o) })
	}
}

func serveConn(ctx context.Context, conn net.Conn, o toolrpc.Host) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// This uses a timer, since not every kind of connection honours a deadline.
	slow := time.AfterFunc(ioTimeout, func() { conn.Close() })
	defer slow.Stop()

	var req toolrpc.Request
	err := json.NewDecoder(io.LimitReader(conn, toolrpc.MaxRequest)).Decode(&req)
	slow.Stop()
	resp := toolrpc.Response{Error: fmt.Sprintf("a request is one JSON object of at most %d KiB", toolrpc.MaxRequest>>10)}
	if err == nil {
		resp = answer(ctx, req, o)
	}
	slow.Reset(ioTimeout)
	_ = json.NewEncoder(conn).Encode(resp) // A guest that has hung up needs no answer.
}

func answer(ctx context.Context, req toolrpc.Request, o toolrpc.Host) toolrpc.Response {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var resp toolrpc.Response
	var err error
	switch {
	case req.Version != toolrpc.Version:
		return toolrpc.Response{Error: fmt.Sprintf("the host speaks version %d of the office protocol, not %d; use the sandbox's own holdco-guest",
			toolrpc.Version, req.Version)}
	case req.Failed != nil:
		err = o.ReportFailure(ctx, prompt.Clip(prompt.Line(*req.Failed), maxName))
	case req.Blocked:
		resp.Text, err = o.Blocked(ctx)
	case req.Tool == nil:
		resp.Tools, err = o.Tools(ctx)
	case len(*req.Tool) > maxName:
		return toolrpc.Response{Refused: true, Text: fmt.Sprintf("no tool has a name of over %d bytes; use one from the list", maxName)}
	default:
		resp.Text, resp.Refused, err = o.Call(ctx, *req.Tool, req.Args)
	}
	if err != nil {
		slog.DebugContext(ctx, "an office call got no answer", "error", err)
		return toolrpc.Response{Error: "the office did not answer; see whether the call took effect, and try again if not"}
	}
	return resp
}
