package firecracker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// maxReply bounds a reply from the VMM's API, including its headers.
const maxReply = 16 << 10

func put(ctx context.Context, conn net.Conn, c call) error { return send(ctx, conn, http.MethodPut, c) }

// send makes one call to a VMM's API. It closes conn if ctx ends.
func send(ctx context.Context, conn net.Conn, method string, c call) error {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	body, err := json.Marshal(c.body)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://localhost"+c.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	if err := req.Write(conn); err != nil {
		return fmt.Errorf("calling Firecracker's %s: %w", c.path, err)
	}
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxReply)), req)
	if err != nil {
		return fmt.Errorf("calling Firecracker's %s: %w", c.path, err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusNoContent {
		return nil
	}
	var fault struct {
		Message string `json:"fault_message"`
	}
	_ = json.NewDecoder(reply.Body).Decode(&fault) // If the reply has no message, the error gives only the status.
	return fmt.Errorf("calling Firecracker's %s: status %d: %.1000q", c.path, reply.StatusCode, fault.Message)
}

func dialAPI(ctx context.Context, vm *keeper.Handle) (net.Conn, error) {
	return microvm.Redial(ctx, vm.Done(), func() (net.Conn, error) { return vm.Dial(ctx, apiSocket) })
}

// handshakeTimeout is longer than the two seconds that Firecracker gives a guest to accept a connection.
const handshakeTimeout = 3 * time.Second

func dialGuest(ctx context.Context, vm *keeper.Handle) (net.Conn, error) {
	conn, err := vm.Dial(ctx, vsockSocket)
	if err != nil {
		return nil, err
	}
	if err := handshake(ctx, conn, channel.VsockPort); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// handshake asks the VMM to connect conn to a vsock port of the guest. It reads nothing past the VMM's reply.
func handshake(ctx context.Context, conn net.Conn, port int) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	var reply string
	for next := make([]byte, 1); next[0] != '\n' && len(reply) < len("OK 4294967295\n"); reply += string(next) {
		if _, err := io.ReadFull(conn, next); err != nil {
			return err
		}
	}
	if !strings.HasPrefix(reply, "OK ") || !strings.HasSuffix(reply, "\n") {
		return fmt.Errorf("the VMM answered a vsock connection with %q", reply)
	}
	if !stop() {
		return ctx.Err()
	}
	return nil
}
