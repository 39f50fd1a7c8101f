package channel

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// ErrLost means that the channel ended before the guest had answered.
var ErrLost = errors.New("the channel to the sandbox was lost")

// Client is the host's end of a channel. Its methods may be called at the same time.
type Client struct {
	session *yamux.Session
	slots   chan struct{} // one for each open connection to HostSocket
}

// Connect greets the guest's init over conn, which it owns from then on, even if it fails.
func Connect(ctx context.Context, conn net.Conn) (*Client, error) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err := writeGreeting(conn)
	if err == nil {
		err = readGreeting(conn)
	}
	if !stop() {
		err = ctx.Err()
	}
	var session *yamux.Session
	if err == nil {
		session, err = yamux.Client(&noPingConn{Conn: conn}, sessionConfig())
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("greeting the sandbox's init: %w", err)
	}
	return &Client{session: session, slots: make(chan struct{}, maxHostConns)}, nil
}

// Done is closed once the channel has ended, from either side.
func (c *Client) Done() <-chan struct{} { return c.session.CloseChan() }

// Close ends the channel, and with it every command that Run started. The sandbox and its jobs go on.
func (c *Client) Close() error { return c.session.Close() }

// Setup gives the sandbox its identity, and sets a VM's clock. It may be repeated.
func (c *Client) Setup(ctx context.Context, s Setup) error {
	_, err := c.call(ctx, request{Setup: &s, Now: time.Now()}, Command{})
	return err
}

// Run runs a command and returns its status: 128 plus the signal if one ended it, 127 if the program
// was not found, and 126 if it could not be started. It returns once the process has exited and its
// output is written, even if Stdin still blocks or a child lives on. A cancelled ctx, a lost channel, or
// an error from Stdin, Stdout or Stderr kills the process group.
func (c *Client) Run(ctx context.Context, cmd Command) (status int, err error) {
	if len(cmd.Args) == 0 {
		return 0, errors.New("the command is empty; name a program to run")
	}
	return c.call(ctx, request{Run: &runRequest{Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Root: cmd.Root, Helper: cmd.Helper}}, cmd)
}

func encodeRequest(req request) ([]byte, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(req); err != nil {
		return nil, err
	}
	if encoded.Len() > maxRequest {
		return nil, fmt.Errorf("the arguments and environment take %d bytes, and the limit is %d; pass large input on stdin",
			encoded.Len(), maxRequest)
	}
	return encoded.Bytes(), nil
}

func (c *Client) call(ctx context.Context, req request, cmd Command) (int, error) {
	encoded, err := encodeRequest(req)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := c.open(ctx)
	if err != nil {
		return 0, err
	}
	frames := &framer{stream: stream}
	credit := make(chan struct{}, stdinWindow)
	go func() {
		// A failed write needs no report: the reading side sees the same loss.
		if frames.write(frameRequest, encoded) == nil && req.Run != nil {
			if err := sendInput(ctx, frames, cmd.Stdin, credit); err != nil {
				cancel(err)
			}
		}
	}()
	status, err := receive(frames, cmd, credit)
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return status, err
}

// open returns a stream that is closed when ctx ends. Opening blocks while a guest acknowledges nothing.
func (c *Client) open(ctx context.Context) (*yamux.Stream, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	opened := make(chan *yamux.Stream, 1)
	go func() {
		stream, err := c.session.OpenStream()
		if err != nil {
			close(opened)
			return
		}
		context.AfterFunc(ctx, func() { abortStream(stream) })
		opened <- stream
	}()
	select {
	case stream, ok := <-opened:
		if !ok {
			return nil, ErrLost
		}
		return stream, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// abortStream closes a stream and releases whoever waits on it, which Close alone leaves to the other side.
func abortStream(stream net.Conn) {
	_ = stream.SetDeadline(time.Now()) // never fails on a yamux stream
	stream.Close()
}

// sendInput returns only the errors of in.
func sendInput(ctx context.Context, frames *framer, in io.Reader, credit chan<- struct{}) error {
	if in == nil {
		in = bytes.NewReader(nil)
	}
	send := func(p []byte) bool {
		select {
		case credit <- struct{}{}:
			return frames.write(frameStdin, p) == nil
		case <-ctx.Done():
			return false
		}
	}
	buf := make([]byte, maxPayload)
	for {
		n, err := in.Read(buf)
		switch {
		case n > 0 && !send(buf[:n]):
			return nil
		case errors.Is(err, io.EOF):
			send(nil)
			return nil
		case err != nil:
			return fmt.Errorf("reading the command's input: %w", err)
		}
	}
}

func receive(frames *framer, cmd Command, credit <-chan struct{}) (int, error) {
	for {
		kind, payload, err := frames.read(maxPayload)
		if errors.Is(err, ErrProtocol) {
			return 0, err
		} else if err != nil {
			return 0, ErrLost
		}
		switch {
		case kind == frameStdout:
			err = deliver(cmd.Stdout, payload)
		case kind == frameStderr:
			err = deliver(cmd.Stderr, payload)
		case kind == frameCredit && len(credit) > 0:
			<-credit
		case kind == frameFinished && len(payload) == 4:
			return int(binary.BigEndian.Uint32(payload) & 0xff), nil
		case kind == frameFailed:
			err = fmt.Errorf("the sandbox's init says %.1000q", payload)
		default:
			err = fmt.Errorf("%w: an unexpected frame of kind %q", ErrProtocol, kind)
		}
		if err != nil {
			return 0, err
		}
	}
}

func deliver(w io.Writer, p []byte) error {
	if w == nil {
		return nil
	}
	_, err := w.Write(p)
	return err
}

const (
	// maxHostConns is how many connections to HostSocket are served at once, and how many more may wait.
	maxHostConns = 64
	// maxStreams also counts commands, and streams that the guest has left half closed. Each can hold
	// 256 KiB of the host's memory.
	maxStreams = 1024
)

// Listener yields the connections that guest processes make to HostSocket. Closing it leaves the
// channel open.
func (c *Client) Listener() net.Listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &listener{client: c, ctx: ctx, cancel: cancel}
}

type listener struct {
	client *Client
	ctx    context.Context
	cancel context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	c := l.client
	select {
	case c.slots <- struct{}{}:
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	case <-c.Done():
		return nil, net.ErrClosed
	}
	release := sync.OnceFunc(func() { <-c.slots })
	if c.session.NumStreams() > maxStreams {
		c.Close()
	}
	stream, err := c.session.AcceptStreamWithContext(l.ctx)
	if err != nil {
		release()
		return nil, net.ErrClosed
	}
	return &hostConn{Conn: stream, release: release}, nil
}

func (l *listener) Close() error   { l.cancel(); return nil }
func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: HostSocket} }

type hostConn struct {
	net.Conn
	release func()
}

func (c *hostConn) Close() error {
	abortStream(c.Conn)
	c.release()
	return nil
}
