package channel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// A connection opens with a greeting from each side, the host's first, and then carries yamux. The host
// opens one stream per request, and both sides send frames on it: a kind, a 32-bit length, a payload.
// A stream that the guest opens is a connection to HostSocket, and has no frames.
const (
	magic   = "holdco-channel"
	version = 1
)

// Kinds of frame.
const (
	frameRequest  = 'Q' // host: a gob of request, which keeps arguments that are not UTF-8 intact
	frameStdin    = 'I' // host: input; an empty one ends it
	frameCredit   = 'C' // guest: one frame of input was consumed
	frameStdout   = 'O'
	frameStderr   = 'E'
	frameFinished = 'X' // guest: a 32-bit status
	frameFailed   = 'F' // guest: why the request could not be served
)

// Kinds of frame on a job's stream, besides those of output and of a request's end.
const (
	frameJobInput     = 'i' // host: a 64-bit offset, and the input from there on
	frameJobEOF       = 'e' // host: there is no more input
	frameJobAckOutput = 'h' // host: a 64-bit count of the output that may be forgotten
	frameJobResize    = 'w' // host: 16 bits each of columns and rows
	frameJobStop      = 'k' // host: kill the job, if it still runs, and forget it
	frameJobAckInput  = 't' // guest: a 64-bit count of the input that may be forgotten; always its first frame
	frameJobExited    = 'x' // guest: an 8-bit status, after the last output
)

const (
	maxRequest = 8 << 20
	maxPayload = 32 << 10
	// stdinWindow is how many frames of input may be unconsumed. Were input held back by the stream's
	// own window, a cancellation would queue behind it and never reach a process that doesn't read.
	stdinWindow = 8
)

// ErrProtocol means that the other side sent what the protocol does not allow.
var ErrProtocol = errors.New("the channel's protocol was broken")

// request asks for exactly one thing.
type request struct {
	Setup *Setup
	Now   time.Time
	Run   *CommandSpec

	Confine *Confinement
	Gate    bool
	Job     *Job
	Usage   bool

	// Seed asks the guest to wake.
	Seed    []byte
	Prepare bool
}

func writeGreeting(w io.Writer) error {
	_, err := w.Write(binary.BigEndian.AppendUint16([]byte(magic), version))
	return err
}

func readGreeting(r io.Reader) error {
	buf := make([]byte, len(magic)+2)
	if _, err := io.ReadFull(r, buf); err != nil {
		return err
	}
	if !bytes.HasPrefix(buf, []byte(magic)) {
		return fmt.Errorf("%w: it opened with %q", ErrProtocol, buf)
	}
	if got := binary.BigEndian.Uint16(buf[len(magic):]); got != version {
		return fmt.Errorf("%w: the other side speaks version %d and this one %d; use holdco and holdco-guest of one release",
			ErrProtocol, got, version)
	}
	return nil
}

func sessionConfig() *yamux.Config {
	c := yamux.DefaultConfig()
	c.AcceptBacklog = maxHostConns
	// A starved or frozen sandbox is not a dead one, and its driver is what notices death.
	c.EnableKeepAlive = false
	c.StreamOpenTimeout = 0
	c.ConnectionWriteTimeout = 5 * time.Minute
	c.LogOutput = io.Discard
	return c
}

// framer reads frames in one goroutine, and writes them from any number.
type framer struct {
	stream io.ReadWriter
	mu     sync.Mutex
}

func (f *framer) write(kind byte, payload []byte) error {
	buf := append(make([]byte, 0, 5+len(payload)), kind)
	buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(payload))), payload...)
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.stream.Write(buf)
	return err
}

func (f *framer) read(limit uint32) (kind byte, payload []byte, err error) {
	var head [5]byte
	if _, err := io.ReadFull(f.stream, head[:]); err != nil {
		return 0, nil, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > limit {
		return 0, nil, fmt.Errorf("%w: a frame of %d bytes, where the limit is %d", ErrProtocol, size, limit)
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(f.stream, payload)
	return head[0], payload, err
}

// frameWriter turns writes into frames of one kind.
type frameWriter struct {
	frames *framer
	kind   byte
}

func (w frameWriter) Write(p []byte) (int, error) {
	for sent := 0; sent < len(p); sent += maxPayload {
		if err := w.frames.write(w.kind, p[sent:min(sent+maxPayload, len(p))]); err != nil {
			return sent, err
		}
	}
	return len(p), nil
}

// Job asks to be attached to a job. That ends any earlier attachment.
type Job struct {
	ID string
	// Attempt counts the owner's requests, so that a delayed one can't displace a later one.
	Attempt uint32
	// From is how much output the owner has, counting Stdout and Stderr together.
	From uint64
	// Start starts the job, unless init has known its ID before. It is nil once the job is known to exist.
	Start *CommandSpec
}

// CommandSpec is a command as the host sends it, both for Client.Run and for the start of a job.
type CommandSpec struct {
	// Args, Env, Dir, Root and Helper are as in Command. A job has no Dir.
	Args, Env    []string
	Dir          string
	Root, Helper bool

	// Terminal, which is nil for pipes, and the fields below apply only to a job.
	Terminal *Size
	// Linger is how long the job may go without an attached client before init kills and forgets it.
	Linger time.Duration
	// Limit is how long the job may run, or zero for no limit.
	Limit time.Duration
}

// abortStream closes a stream and releases whoever waits on it, which Close alone leaves to the other side.
func abortStream(stream net.Conn) {
	_ = stream.SetDeadline(time.Now()) // never fails on a yamux stream
	stream.Close()
}
