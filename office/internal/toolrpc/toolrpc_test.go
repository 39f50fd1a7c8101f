package toolrpc_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"holdco/office/guest/toolclient"
	"holdco/office/host/toolserver"
	"holdco/office/internal/toolrpc"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// echo is a fake toolrpc.Host that answers a call with the call's own arguments.
type echo struct{ failed *atomic.Value }

func (e echo) ReportFailure(_ context.Context, tool string) error {
	e.failed.Store(tool)
	return nil
}

// Blocked returns the last argument of ReportFailure, so that a test can see that the report arrived.
func (e echo) Blocked(context.Context) (string, error) {
	return fmt.Sprint("after ", e.failed.Load()), nil
}

func (echo) Tools(context.Context) ([]toolrpc.Tool, error) {
	schema := json.RawMessage(`{"type": "object", "properties": {"to": {"type": "array"}, "body": {"type": "string"}, "amount": {"type": "integer"}, "lift": {"type": "boolean"}}}`)
	return []toolrpc.Tool{{Name: "send_mail", Description: "Mail.", Schema: schema}, {Name: "refuse", Description: "Is refused.", Schema: schema}, {Name: "fail", Description: "Gets no answer.", Schema: schema}}, nil
}

func (echo) Call(_ context.Context, name string, args json.RawMessage) (string, bool, error) {
	if name == "fail" {
		return "", false, errors.New("the host's own secret cause")
	}
	return string(args), name == "refuse", nil
}

func serve(t *testing.T) toolclient.Client {
	dir, err := os.MkdirTemp("", "office") // The path of t.TempDir can be too long for a Unix socket.
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- toolserver.Serve(t.Context(), l, echo{new(atomic.Value)}) }()
	t.Cleanup(func() {
		if err := errors.Join(<-done, os.RemoveAll(dir)); err != nil {
			t.Error(err)
		}
	})
	return toolclient.Client{Socket: l.Addr().String()}
}

func TestCommand(t *testing.T) {
	office := serve(t)
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"", 0, "send_mail"},
		{"send-mail --to a --to b --body <x> --amount 2k", 0, `{"amount":2000,"body":"<x>","to":["a","b"]}`},
		{"send_mail --help", 0, "--amount"},
		{"refuse --body why", 1, `{"body":"why"}`},
		{"fail", 1, "the office did not answer"},
		{"send_mial", 2, `did you mean "send_mail"`},
		{"--blocked", 0, "after send_mial"},
		{"--failed bash", 0, ""},
		{"--blocked", 0, "after bash"},
		{"send_mail --body two words", 2, "put quotes around"},
		{"send_mail --body a --body b", 2, "one value"},
		{"send_mail --amount lots", 0, `{"amount":"lots"}`},
		{"send_mail --lift true", 0, `{"lift":true}`},
		{"send_mail --lift --body why", 2, "write true or false"},
	} {
		var out strings.Builder
		status := toolclient.RunCommand(t.Context(), office, strings.Fields(c.line), &out, &out)
		if status != c.status || !strings.Contains(out.String(), c.want) || strings.Contains(out.String(), "secret cause") {
			t.Errorf("office %s: status %d and %q, want %d and %q", c.line, status, &out, c.status, c.want)
		}
	}
}

func TestMCP(t *testing.T) {
	office := serve(t)
	near, far := net.Pipe()
	go toolclient.ServeMCP(t.Context(), office, far, far) //nolint:errcheck // A failure shows at the client.
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: near, Writer: near}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if list, err := session.ListTools(t.Context(), nil); err != nil || len(list.Tools) != 3 {
		t.Fatalf("the tools are %v, with the error %v", list, err)
	}
	for name, failed := range map[string]bool{"send_mail": false, "refuse": true} {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: map[string]string{"body": "hi"}})
		if err != nil || result.IsError != failed || !strings.Contains(result.Content[0].(*mcp.TextContent).Text, `{"body":"hi"}`) {
			t.Errorf("%s gives %+v, with the error %v", name, result, err)
		}
	}
	if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "publish"}); err == nil {
		t.Error("a tool that the office lacks was called")
	}
	if got, err := office.Blocked(t.Context()); got != "after publish" {
		t.Errorf("the host heard %q of a call to a tool that it lacks, with the error %v", got, err)
	}
}

func TestBadRequestsGetAnAnswer(t *testing.T) {
	office := serve(t)
	for request, want := range map[string]string{
		"GET / HTTP/1.1\n": "one JSON object",
		`{"version": 9}`:   "not 9",
		`{"version": 1, "tool": "` + strings.Repeat("x", 200) + `"}`:     "no tool has a name",
		`{"version": 1, "args": "` + strings.Repeat("x", 600<<10) + `"}`: "at most 512 KiB",
	} {
		conn, err := net.Dial("unix", office.Socket)
		if err != nil {
			t.Fatal(err)
		}
		go io.WriteString(conn, request) //nolint:errcheck // The host may stop reading.
		var got toolrpc.Response
		if err := json.NewDecoder(conn).Decode(&got); err != nil || !strings.Contains(got.Error+got.Text, want) {
			t.Errorf("%.40q gets %+v, with the error %v", request, got, err)
		}
		conn.Close()
	}
}
