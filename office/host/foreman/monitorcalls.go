package foreman

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"time"

	"holdco/internal/rpc"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
)

// This file is both ends of the protocol between a worker's host and a monitor's. Each worker has one connection to each of its monitors,
// which carries one call at a time. So however many requests a worker sends, it takes only one of a monitor's slots.
//
// A call is the input's size in four bytes, and then the input. The answer is a scorer.Answer as a line of JSON. Until then, the
// monitor's host sends empty lines to show that it is alive. If it can't get an answer, it closes the connection.

const (
	beatInterval = time.Second
	// maxSilence is how long a monitor's host may send nothing during a call before the call is made again.
	maxSilence = 15 * time.Second
	// redialInterval is the pause between two attempts to reach a monitor.
	redialInterval = plugin.RetryInterval / 4
)

// askFunc has a monitor answer about one input. An error is a fault of Holdco, and says nothing about the monitor.
type askFunc func(ctx context.Context, input []byte) (scorer.Answer, error)

// serveMonitorCalls answers the calls on one connection. If the caller hangs up, its running call is ended.
func serveMonitorCalls(ctx context.Context, conn net.Conn, ask askFunc) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer conn.Close()
	context.AfterFunc(ctx, func() { conn.Close() })
	for {
		var size uint32
		if binary.Read(conn, binary.BigEndian, &size) != nil || size > maxEvidence {
			return
		}
		input, answered := make([]byte, size), make(chan scorer.Answer, 1)
		go sendAnswer(ctx, conn, answered)
		if _, err := io.ReadFull(conn, input); err != nil {
			return
		}
		go func() {
			if answer, err := ask(ctx, input); err == nil {
				answered <- answer
			} else {
				cancel()
			}
		}()
	}
}

// sendAnswer writes the empty lines of one call, and then its answer. If a write fails, so does the next read of the connection.
func sendAnswer(ctx context.Context, conn net.Conn, answered <-chan scorer.Answer) {
	beat := time.NewTicker(beatInterval)
	defer beat.Stop()
	for {
		select {
		case <-beat.C:
			_, _ = io.WriteString(conn, "\n")
		case answer := <-answered:
			_ = json.NewEncoder(conn).Encode(answer)
			return
		case <-ctx.Done():
			return
		}
	}
}

// monitorClient is one worker's connection to one monitor.
type monitorClient struct {
	dial    func(context.Context) (net.Conn, error)
	silence time.Duration
	// idle holds the connection while no call uses it, or nil if there is none. A call takes it out, so the others wait.
	idle chan *monitorConn
}

type monitorConn struct {
	net.Conn
	lines *bufio.Reader
}

func newMonitorClient(dial func(context.Context) (net.Conn, error)) *monitorClient {
	c := &monitorClient{dial: dial, silence: maxSilence, idle: make(chan *monitorConn, 1)}
	c.idle <- nil
	return c
}

// ask returns the monitor's answer, however long its sandbox is lost or out of reach. It returns an error only once ctx has ended.
func (c *monitorClient) ask(ctx context.Context, input []byte) (scorer.Answer, error) {
	var conn *monitorConn
	select {
	case conn = <-c.idle:
	case <-ctx.Done():
		return scorer.Answer{}, ctx.Err()
	}
	defer func() { c.idle <- conn }()
	for pause := time.Duration(0); ; pause = redialInterval {
		if conn == nil {
			if opened, err := c.dial(ctx); err == nil {
				conn = &monitorConn{opened, bufio.NewReader(opened)}
			}
		}
		if conn != nil {
			answer, err := conn.call(ctx, input, c.silence)
			if err == nil {
				return answer, nil
			}
			conn.Close()
			conn = nil
		}
		if !rpc.Sleep(ctx, pause) || ctx.Err() != nil {
			return scorer.Answer{}, ctx.Err()
		}
	}
}

// hangUp waits for the running call, and closes the connection. A later call opens another.
func (c *monitorClient) hangUp() {
	if conn := <-c.idle; conn != nil {
		conn.Close()
	}
	c.idle <- nil
}

func (c *monitorConn) call(ctx context.Context, input []byte, silence time.Duration) (answer scorer.Answer, _ error) {
	defer context.AfterFunc(ctx, func() { c.Close() })()
	// This writes in the background, so that the limit on silence covers it too. If it fails, so does the read.
	go func() {
		call := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(input))), input}
		_, _ = call.WriteTo(c.Conn)
	}()
	for {
		_ = c.SetReadDeadline(time.Now().Add(silence)) // This fails only on a closed connection.
		line, err := c.lines.ReadBytes('\n')
		if err != nil {
			return answer, err
		}
		if len(line) > 1 {
			err = json.Unmarshal(line, &answer)
			return answer, err
		}
	}
}
