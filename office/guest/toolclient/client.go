// Package toolclient runs inside a worker's sandbox, and so is untrusted. It sends tool calls to the host (see toolrpc), and
// offers the tools to a harness as an MCP server and as the `office` shell command.
package toolclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"holdco/office/internal/toolrpc"
)

// Client implements toolrpc.Host by sending each call to the host.
type Client struct {
	// Socket is the path of the Unix socket that leads to the host's tool server.
	Socket string
}

func (c Client) Tools(ctx context.Context) ([]toolrpc.Tool, error) {
	resp, err := c.exchange(ctx, toolrpc.Request{Version: toolrpc.Version})
	return resp.Tools, err
}

// Call runs one office tool. It refuses arguments that are too long or are not JSON, without sending them to the host.
func (c Client) Call(ctx context.Context, name string, args json.RawMessage) (text string, refused bool, err error) {
	switch {
	case len(args) > toolrpc.MaxRequest/2:
		return "the arguments are too long; put long text in a file, and publish that", true, c.ReportFailure(ctx, name)
	case len(args) > 0 && !json.Valid(args):
		return "the arguments are not JSON; call again with an object that fits the tool's schema", true, c.ReportFailure(ctx, name)
	}
	resp, err := c.exchange(ctx, toolrpc.Request{Version: toolrpc.Version, Tool: &name, Args: args})
	return resp.Text, resp.Refused, err
}

func (c Client) ReportFailure(ctx context.Context, tool string) error {
	_, err := c.exchange(ctx, toolrpc.Request{Version: toolrpc.Version, Failed: &tool})
	return err
}

func (c Client) Blocked(ctx context.Context) (string, error) {
	resp, err := c.exchange(ctx, toolrpc.Request{Version: toolrpc.Version, Blocked: true})
	return resp.Text, err
}

func (c Client) exchange(ctx context.Context, req toolrpc.Request) (toolrpc.Response, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // Escaping would make each < count as six bytes against the limits.
	if err := encoder.Encode(req); err != nil {
		return toolrpc.Response{}, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.Socket)
	if err != nil {
		return toolrpc.Response{}, fmt.Errorf("no office here; its tools work only in the sandbox of a firm's worker: %w", err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var resp toolrpc.Response
	if _, err = conn.Write(bytes.TrimSpace(data.Bytes())); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, toolrpc.MaxResponse)).Decode(&resp)
	}
	switch {
	case err != nil:
		return toolrpc.Response{}, fmt.Errorf("the link to the office broke; see whether the call took effect, and try again if not: %w", err)
	case resp.Error != "":
		return toolrpc.Response{}, errors.New(resp.Error)
	}
	return resp, nil
}
