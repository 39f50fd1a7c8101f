package channel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/yamux"

	"holdco/internal/clip"
)

// ErrLost means that the channel ended before the guest had answered.
var ErrLost = errors.New("the channel to the sandbox was lost")

// Client is the host's end of a channel. Its methods may be called at the same time.
type Client struct {
	session *yamux.Session
	// slots limits the open connections to HostSocket to maxHostConns. It holds one element for each.
	slots chan struct{}
}

// Connect exchanges greetings with the guest's init over conn. It owns conn from then on, even if it fails.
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

// Close ends the channel, which kills every command that Run started. The sandbox and its jobs keep running.
func (c *Client) Close() error { return c.session.Close() }

// Setup sends the sandbox its host name, environment and certificate, and sets a VM's clock. It may be repeated.
func (c *Client) Setup(ctx context.Context, s Setup) error {
	_, err := c.call(ctx, request{Setup: &s, Now: time.Now()}, Command{})
	return err
}

// Run runs a command and returns its exit status: 128 plus the signal if one ended it, 127 if the program was not found,
// and 126 if it could not be started. It returns once the process has exited and its output is written, even if Stdin
// still blocks or a child lives on. A cancelled ctx, a lost channel, or an error from any stream kills the process group.
//
// Attach starts a job, which differs from Run in what happens when the channel is lost. A command from Run is killed, so a harness
// can't outlive its host's lease. A job keeps running, so init must buffer its output, and allows only maxJobs at once. Both are
// needed: as jobs, git and file transfers would compete with operators' shells for that limit, and older agents still send Run.
func (c *Client) Run(ctx context.Context, cmd Command) (status int, err error) {
	if len(cmd.Args) == 0 {
		return 0, errors.New("the command is empty; name a program to run")
	}
	return c.call(ctx, request{Run: &CommandSpec{Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Root: cmd.Root, Helper: cmd.Helper, Enclosure: cmd.Enclosure}}, cmd)
}

// ExitError is a command that ran and ended with a status other than 0.
type ExitError struct {
	Status int
	// Stderr is the guest's text, and so untrusted. Its middle is left out if it is longer than 32 KiB.
	Stderr string
}

func (e *ExitError) Error() string { return fmt.Sprintf("status %d: %.300q", e.Status, e.Stderr) }

// RunChecked is Run for a command that should succeed. Any other status gives an *ExitError.
func (c *Client) RunChecked(ctx context.Context, cmd Command) error {
	stderr := clip.New(maxPayload)
	cmd.Stderr = io.MultiWriter(cmp.Or(cmd.Stderr, io.Discard), stderr)
	status, err := c.Run(ctx, cmd)
	if err == nil && status != 0 {
		return &ExitError{Status: status, Stderr: strings.TrimSpace(stderr.String())}
	}
	return err
}

// call makes a request and waits for its end. cmd supplies the streams.
func (c *Client) call(ctx context.Context, req request, cmd Command) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	frames, err := c.send(ctx, req)
	if err != nil {
		return 0, err
	}
	credit := make(chan struct{}, stdinWindow)
	if req.Run != nil {
		go func() {
			if err := sendInput(ctx, frames, cmd.Stdin, credit); err != nil {
				cancel(err)
			}
		}()
	}
	status, err := receive(frames, cmd, credit)
	if err != nil && ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return status, err
}

// send writes a request on a new stream, which is closed when ctx ends.
func (c *Client) send(ctx context.Context, req request) (*framer, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(req); err != nil {
		return nil, err
	}
	if encoded.Len() > maxRequest {
		return nil, fmt.Errorf("the arguments and environment take %d bytes, and the limit is %d; pass large input on stdin",
			encoded.Len(), maxRequest)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// Send in a goroutine, so that ctx can end the wait. Opening and writing take no context, and block if the guest does not read.
	sent := make(chan *framer, 1)
	go func() {
		defer close(sent)
		stream, err := c.session.OpenStream()
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { abortStream(stream) })
		frames := &framer{stream: stream}
		if frames.write(frameRequest, encoded.Bytes()) != nil {
			abortStream(stream)
			return
		}
		sent <- frames
	}()
	select {
	case frames, ok := <-sent:
		if !ok {
			return nil, ErrLost
		}
		return frames, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// readReply reads one frame from the guest. It returns a failure that the guest reports as an error.
func readReply(frames *framer) (kind byte, payload []byte, err error) {
	kind, payload, err = frames.read(maxPayload)
	switch {
	case err != nil && !errors.Is(err, ErrProtocol):
		err = ErrLost
	case err == nil && kind == frameFailed:
		err = fmt.Errorf("the sandbox's init says %.1000q", payload)
	}
	return kind, payload, err
}

func unexpectedFrame(kind byte) error {
	return fmt.Errorf("%w: an unexpected frame of kind %q", ErrProtocol, kind)
}

// sendInput sends a command's input, and waits whenever stdinWindow frames are unconsumed. It returns only the errors of in.Read.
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

// receive passes on a command's output, and returns its status.
func receive(frames *framer, cmd Command, credit <-chan struct{}) (int, error) {
	for {
		kind, payload, err := readReply(frames)
		switch {
		case err != nil:
		case kind == frameStdout:
			_, err = cmp.Or(cmd.Stdout, io.Discard).Write(payload)
		case kind == frameStderr:
			_, err = cmp.Or(cmd.Stderr, io.Discard).Write(payload)
		case kind == frameCredit && len(credit) > 0:
			<-credit
		case kind == frameFinished && len(payload) == 4:
			return int(binary.BigEndian.Uint32(payload) & 0xff), nil
		default:
			err = unexpectedFrame(kind)
		}
		if err != nil {
			return 0, err
		}
	}
}

// Confine applies file rules and capabilities, and must come before any command. Only a sandbox's first call takes effect,
// and later calls return the result of the first.
func (c *Client) Confine(ctx context.Context, how Confinement) error {
	_, err := c.call(ctx, request{Confine: &how}, Command{})
	return err
}

// Prepare warms up a VM that is about to be snapshotted. It gives the VM no identity, and runs no command.
func (c *Client) Prepare(ctx context.Context) error {
	_, err := c.call(ctx, request{Prepare: true}, Command{})
	return err
}

// Wake sets a VM's clock and reseeds its randomness, after a pause or a start from a snapshot.
func (c *Client) Wake(ctx context.Context) error {
	_, err := c.call(ctx, request{Seed: []byte(rand.Text() + rand.Text()), Now: time.Now()}, Command{})
	return err
}

// Gate opens the exec gate: decide is called for every program start in the sandbox, one at a time, and returns the reason
// for a denial or "". Gate returns once the gate is open, and ctx bounds only that wait. From then on, program starts block
// whenever no channel has a gate. If the guest garbles or ends the gate, the channel is closed.
func (c *Client) Gate(ctx context.Context, decide func(Start) (denial string)) error {
	streamCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	frames, err := c.send(streamCtx, request{Gate: true})
	if err == nil {
		err = awaitGateOpen(frames)
	}
	if err != nil {
		cancel()
		return errors.Join(ctx.Err(), err)
	}
	go func() {
		defer cancel()
		defer c.Close()
		for answerStart(frames, decide) == nil {
		}
	}()
	return nil
}

func awaitGateOpen(frames *framer) error {
	switch kind, payload, err := readReply(frames); {
	case err != nil:
		return err
	case kind != frameGateOpen || len(payload) != 1:
		return unexpectedFrame(kind)
	case payload[0] == 0:
		return ErrNoGate
	}
	return nil
}

func answerStart(frames *framer, decide func(Start) string) error {
	kind, payload, err := frames.read(MaxStartBytes)
	if err != nil {
		return err
	} else if kind != frameStart {
		return ErrProtocol
	}
	start, err := decodeStart(payload)
	if err != nil {
		return err
	}
	denial := decide(start)
	return frames.write(frameVerdict, []byte(denial[:min(len(denial), maxPayload)]))
}
