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
	_ = json.NewDecoder(reply.Body).Decode(&fault) // without a message, the status is all there is to say
	return fmt.Errorf("calling Firecracker's %s: status %d: %.1000q", c.path, reply.StatusCode, fault.Message)
}
