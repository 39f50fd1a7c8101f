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

// This file is the wire format, which the agent and the guest share. A connection opens with a greeting from each side, the
// host's first, and then carries yamux. The host opens one stream for each request, and both sides send frames on it: a
// kind, a 32-bit length and a payload. A stream that the guest opens carries a connection to HostSocket, and has no frames.
const (
	magic   = "holdco-channel"
	version = 1
)

// Kinds of frame. The comment on each says which side sends it, and what its payload is.
const (
	frameRequest  = 'Q' // host: a request in gob, which keeps arguments intact even if they are not UTF-8
	frameStdin    = 'I' // host: input; an empty payload ends the input
	frameCredit   = 'C' // guest: one frame of input was consumed
	frameStdout   = 'O' // guest: standard output
	frameStderr   = 'E' // guest: standard error
	frameFinished = 'X' // guest: a 32-bit exit status
	frameFailed   = 'F' // guest: why the request could not be served
)

// Kinds of frame that only a job's stream has.
const (
	frameJobInput     = 'i' // host: a 64-bit offset, and the input from there on
	frameJobEOF       = 'e' // host: there is no more input
	frameJobAckOutput = 'h' // host: a 64-bit count of the output that the client has received
	frameJobResize    = 'w' // host: 16 bits each of columns and rows
	frameJobStop      = 'k' // host: kill the job, if it still runs, and forget it
	frameJobAckInput  = 't' // guest: a 64-bit count of the input that the job has read; always the first frame
	frameJobExited    = 'x' // guest: an 8-bit status, after the last output
)

const (
	maxRequest = 8 << 20
	maxPayload = 32 << 10
	// stdinWindow is how many frames of input the host may send before the command has read them. Without this limit, unread input could
	// fill the stream, and the guest would never see the close behind it that cancels the command.
	stdinWindow = 8
)

// ErrProtocol means that the other side sent what the protocol does not allow.
var ErrProtocol = errors.New("the channel's protocol was broken")

// request asks the guest for exactly one thing. Gob sends field names, so never rename a field here or in the types below.
type request struct {
	Setup *Setup
	Now   time.Time
	Run   *CommandSpec

	Confine *Confinement
	Gate    bool
	Job     *Job
	Usage   bool

	// Seed is entropy for the guest's kernel. Client.Wake sends it together with Now.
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
	// A sandbox that is paused or short of CPU must not lose its channel. Its driver notices if it dies.
	c.EnableKeepAlive = false
	c.StreamOpenTimeout = 0
	c.ConnectionWriteTimeout = 5 * time.Minute
	c.LogOutput = io.Discard
	return c
}

// framer reads and writes the frames of one stream. One goroutine may read, and any number may write.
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

// Job asks to attach to a job, which ends any earlier attachment to that job.
type Job struct {
	ID string
	// Attempt numbers the client's requests, so that a delayed request can't displace a later one.
	Attempt uint32
	// From is how many bytes of output the client has, counting Stdout and Stderr together.
	From uint64
	// Start starts the job, unless init has seen this ID before. It is nil once the client knows that the job exists.
	Start *CommandSpec
}

// CommandSpec is a command as the host sends it, both for Client.Run and for the start of a job.
type CommandSpec struct {
	// Args, Env, Dir, Root, Helper and Enclosure are as in Command. The agent sets no Dir for a job.
	Args, Env    []string
	Dir          string
	Root, Helper bool
	Enclosure    *Enclosure

	// Terminal, which is nil for pipes, and the fields below apply only to a job.
	Terminal *Size
	// Linger is how long the job may go without an attached client before init kills and forgets it.
	Linger time.Duration
	// Limit is how long the job may run, or zero for no limit.
	Limit time.Duration
}

// abortStream closes a stream and unblocks its readers and writers. Close alone leaves them blocked until the peer closes too.
func abortStream(stream net.Conn) {
	_ = stream.SetDeadline(time.Now()) // never fails on a yamux stream
	stream.Close()
}
