package channel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// A job is a command that outlives its channel. Init keeps what the job's owner has not confirmed, and the
// owner keeps the input that init has not, so whatever lies between the two needs no memory.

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

// Size is a terminal's, in characters.
type Size struct{ Columns, Rows uint16 }

// Terminal takes the place of a command's pipes. All output then goes to Stdout.
type Terminal struct {
	Size    Size
	Resized <-chan Size
}

// Job asks to be attached to a job. That ends any earlier attachment.
type Job struct {
	ID string
	// Attempt counts the owner's requests, so that a delayed one can't displace a later one.
	Attempt uint32
	// From is how much output the owner has, counting Stdout and Stderr together.
	From uint64
	// Start starts the job, unless init has known its ID before. It is nil once the job is known to exist.
	Start *JobStart
}

// JobStart is a job's command. The first four fields are as in Command.
type JobStart struct {
	Args, Env    []string
	Root, Helper bool
	// Terminal is nil for pipes.
	Terminal *Size
	// Linger is how long the job may go unattached before it is killed and forgotten.
	Linger time.Duration
	// Limit is how long it may run, or zero.
	Limit time.Duration
}

// JobInput is what an owner tells its job. Zero fields say nothing.
type JobInput struct {
	// Stdin is the input from Offset on. What the job has already is skipped.
	Stdin  []byte
	Offset uint64
	EOF    bool
	// Heard is how much output will never be asked for again.
	Heard uint64
	Size  *Size
	Stop  bool
}

// JobOutput is one thing that a job tells its owner.
type JobOutput struct {
	Stdout, Stderr []byte
	// Taken is how much input need never be sent again.
	Taken uint64
	// Status comes once, after all the output. The job is kept until it is stopped.
	Status *int
}

// Attachment is the host's hold on a job. One goroutine may send while another receives.
type Attachment struct {
	frames *framer
	exited bool
}

// Attach holds a job until ctx ends, which leaves it running.
func (c *Client) Attach(ctx context.Context, job Job) (*Attachment, error) {
	encoded, err := encodeRequest(request{Job: &job})
	if err != nil {
		return nil, err
	}
	stream, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	frames := &framer{stream: stream}
	if frames.write(frameRequest, encoded) != nil {
		return nil, ErrLost
	}
	return &Attachment{frames: frames}, nil
}

// Send does not wait for the job to read, so Stop is never held up by input. Its only error is ErrLost.
func (a *Attachment) Send(in JobInput) (err error) {
	send := func(kind byte, payload []byte) {
		if err == nil && a.frames.write(kind, payload) != nil {
			err = ErrLost
		}
	}
	for sent := 0; sent < len(in.Stdin); sent += maxPayload {
		offset := binary.BigEndian.AppendUint64(nil, in.Offset+uint64(sent))
		send(frameJobInput, append(offset, in.Stdin[sent:min(sent+maxPayload, len(in.Stdin))]...))
	}
	if in.EOF {
		send(frameJobEOF, nil)
	}
	if in.Heard > 0 {
		send(frameJobAckOutput, binary.BigEndian.AppendUint64(nil, in.Heard))
	}
	if in.Size != nil {
		send(frameJobResize, binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, in.Size.Columns), in.Size.Rows))
	}
	if in.Stop {
		send(frameJobStop, nil)
	}
	return err
}

// Receive returns io.EOF once the job has been stopped, and ErrLost if it may be attached to again.
func (a *Attachment) Receive() (JobOutput, error) {
	kind, payload, err := a.frames.read(maxPayload)
	switch {
	case errors.Is(err, ErrProtocol):
		return JobOutput{}, err
	case err != nil:
		return JobOutput{}, ErrLost
	case kind == frameStdout && len(payload) > 0 && !a.exited:
		return JobOutput{Stdout: payload}, nil
	case kind == frameStderr && len(payload) > 0 && !a.exited:
		return JobOutput{Stderr: payload}, nil
	case kind == frameJobAckInput && len(payload) == 8:
		return JobOutput{Taken: binary.BigEndian.Uint64(payload)}, nil
	case kind == frameJobExited && len(payload) == 1 && !a.exited:
		a.exited = true
		return JobOutput{Status: new(int(payload[0]))}, nil
	case kind == frameFinished:
		return JobOutput{}, io.EOF
	case kind == frameFailed:
		return JobOutput{}, fmt.Errorf("the sandbox's init says %.1000q", payload)
	}
	return JobOutput{}, fmt.Errorf("%w: an unexpected frame of kind %q", ErrProtocol, kind)
}
