// Package mcpline is MCP's transport over standard input and output, for a client that may send a bad line.
// The SDK's own ends the session at one. This answers it with an error, and reads on.
package mcpline

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const maxLine = 16 << 20

// batching are the versions of the protocol in which a line may hold a list of messages.
var batching = []string{"2024-11-05", "2025-03-26"}

// New returns a transport that reads in until it ends. It closes neither in nor out.
func New(in io.Reader, out io.Writer) mcp.Transport {
	w := &writer{out: out}
	return &mcp.IOTransport{Reader: io.NopCloser(&screen{in: bufio.NewReader(in), out: w}), Writer: w, MaxLineLength: -1}
}

// writer keeps the lines of the SDK and of the screen apart.
type writer struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *writer) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}

func (*writer) Close() error { return nil }

// screen passes on only the lines that the SDK can read.
type screen struct {
	in      *bufio.Reader
	out     io.Writer
	pending []byte
	batches bool
}

func (s *screen) Read(p []byte) (int, error) {
	for len(s.pending) == 0 {
		line, err := s.readLine()
		if len(line) == 0 && err != nil {
			return 0, err
		}
		if code, fault := s.check(line); fault != "" {
			if _, err := fmt.Fprintf(s.out, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, fault); err != nil {
				return 0, err
			}
		} else if len(line) > 0 {
			line = append(line, '\n')
			s.pending = line
		}
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

// readLine keeps little more than maxLine of a line.
func (s *screen) readLine() (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		if part, err = s.in.ReadSlice('\n'); len(line) <= maxLine {
			line = append(line, part...)
		}
	}
	if len(line) > maxLine {
		return line, err
	}
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), err
}

func (s *screen) check(line []byte) (code int, fault string) {
	var batch []json.RawMessage
	switch {
	case len(line) == 0:
		return 0, ""
	case len(line) > maxLine:
		return jsonrpc.CodeInvalidRequest, fmt.Sprintf("a message may take %d MiB", maxLine>>20)
	case !json.Valid(line):
		return jsonrpc.CodeParseError, "the line is not JSON; send each message as one line"
	case line[0] != '[':
		batch = append(batch, line)
	case json.Unmarshal(line, &batch) != nil || len(batch) == 0 || !s.batches:
		return jsonrpc.CodeInvalidRequest, "send each message as a line of its own, and not in a list"
	}
	for _, text := range batch {
		message, err := jsonrpc.DecodeMessage(text)
		if err != nil {
			return jsonrpc.CodeInvalidRequest, "the line is not a message of JSON-RPC 2.0"
		}
		var hello mcp.InitializeParams
		if r, ok := message.(*jsonrpc.Request); ok && r.Method == "initialize" && json.Unmarshal(r.Params, &hello) == nil {
			s.batches = slices.Contains(batching, hello.ProtocolVersion)
		}
	}
	return 0, ""
}
