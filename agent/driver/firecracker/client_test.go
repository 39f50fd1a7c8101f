package firecracker

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"holdco/agent/driver/microvm"
)

// fakeVMM returns a connection to a fake VMM that reads one request, and then sends reply.
func fakeVMM(t *testing.T, read func(*bufio.Reader), reply string) net.Conn {
	ours, theirs := net.Pipe()
	t.Cleanup(func() { ours.Close() })
	go func() {
		defer theirs.Close()
		read(bufio.NewReader(theirs))
		_, _ = io.WriteString(theirs, reply)
	}()
	return ours
}

func TestPut(t *testing.T) {
	for reply, want := range map[string]string{
		"HTTP/1.1 204 \r\n\r\n": "",
		"HTTP/1.1 400 \r\n\r\n{\"fault_message\": \"no\\u001b[2J tap\"}":    `/vsock: status 400: "no\x1b[2J tap"`,
		"HTTP/1.1 307 \r\nLocation: /other\r\n\r\n":                         "status 307",
		"HTTP/1.1 204 \r\nX: " + strings.Repeat("x", maxReply) + "\r\n\r\n": "EOF",
		"": "EOF",
	} {
		conn := fakeVMM(t, func(r *bufio.Reader) {
			req, err := http.ReadRequest(r)
			if err != nil {
				t.Error(err)
				return
			}
			if body, _ := io.ReadAll(req.Body); req.Method != http.MethodPut || req.URL.Path != "/vsock" || string(body) != `{"a":1}` {
				t.Errorf("the VMM got %s %s %s", req.Method, req.URL, body)
			}
		}, reply)
		if err := put(t.Context(), conn, call{"/vsock", object{"a": 1}}); want == "" {
			check(t, err)
		} else {
			wantError(t, err, want)
		}
	}
}

func TestHandshake(t *testing.T) {
	readLine := func(r *bufio.Reader) {
		if line, _ := r.ReadString('\n'); line != "CONNECT 7\n" {
			t.Errorf("the VMM got %q", line)
		}
	}
	conn := fakeVMM(t, readLine, "OK 4294967295\nfrom the guest")
	check(t, handshake(t.Context(), conn, 7))
	if rest, _ := io.ReadAll(conn); string(rest) != "from the guest" {
		t.Errorf("after the handshake came %q", rest)
	}
	for _, reply := range []string{"", "OK 1", "NO\n", "OK " + strings.Repeat("9", 1<<20) + "\n"} {
		if handshake(t.Context(), fakeVMM(t, readLine, reply), 7) == nil {
			t.Errorf("%.20q was accepted", reply)
		}
	}
}

func TestSilenceEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := func() net.Conn { return fakeVMM(t, func(r *bufio.Reader) { _, _ = io.Copy(io.Discard, r) }, "") }
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		attempts := 0
		_, err := microvm.Redial(ctx, nil, func() (net.Conn, error) {
			attempts++
			return nil, handshake(ctx, silent(), 7)
		})
		if !errors.Is(err, context.DeadlineExceeded) || attempts < 2 {
			t.Errorf("after %d attempts: %v", attempts, err)
		}

		ctx, cancel = context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, put(ctx, silent(), call{"/actions", nil}), "/actions")
	})
}
