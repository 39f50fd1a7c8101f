// Package mcpline is an MCP transport over standard input and output that tolerates bad input. It runs in `holdco mcp` on a
// user's machine, and in the office's tool server inside a sandbox. The SDK's own transport ends the session at a malformed line,
// whereas this transport answers the line with an error and keeps reading.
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

// batchingVersions lists the versions of MCP in which a line may hold a list of messages.
var batchingVersions = []string{"2024-11-05", "2025-03-26"}

// New returns a transport that reads in until it ends. It closes neither in nor out.
func New(in io.Reader, out io.Writer) mcp.Transport {
	w := &writer{out: out}
	return &mcp.IOTransport{Reader: io.NopCloser(&lineFilter{in: bufio.NewReader(in), out: w}), Writer: w, MaxLineLength: -1}
}

// writer serializes the writes of the SDK and of the lineFilter, so that their lines never mix.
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

// lineFilter passes on only the lines that the SDK can parse, and answers the other lines itself.
type lineFilter struct {
	in      *bufio.Reader
	out     io.Writer
	pending []byte
	batches bool
}

func (s *lineFilter) Read(p []byte) (int, error) {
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

// readLine consumes one line. To bound memory it stops storing once it has more than maxLine bytes; check refuses such a line.
func (s *lineFilter) readLine() (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = s.in.ReadSlice('\n')
		if len(line) <= maxLine {
			line = append(line, part...)
		}
	}
	if len(line) > maxLine {
		return line, err
	}
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))), err
}

func (s *lineFilter) check(line []byte) (code int, fault string) {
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
			s.batches = slices.Contains(batchingVersions, hello.ProtocolVersion)
		}
	}
	return 0, ""
}
