package channel

import (
	"context"
	"encoding/binary"
	"io"
)

// A job is a command that outlives its channel, such as an operator's shell. Init keeps the output that the job's client has not
// acknowledged, and the client keeps the unacknowledged input. So the agent and the servers between them keep no state.

// JobInput is a message from a client to its job. Fields that are zero are not sent.
type JobInput struct {
	// Stdin is the input from Offset on. The job skips any bytes that it already has.
	Stdin  []byte
	Offset uint64
	EOF    bool
	// Heard acknowledges output: the client will never ask for the bytes before this offset again.
	Heard uint64
	Size  *Size
	Stop  bool
}

// JobOutput is a message from a job to its client.
type JobOutput struct {
	Stdout, Stderr []byte
	// Taken acknowledges input: the client need never send the bytes before this offset again.
	Taken uint64
	// Status is the exit status. It comes once, after all the output. Init keeps the job until the client stops it.
	Status *int
}

// Attachment is the host's connection to a job. One goroutine may send while another receives.
type Attachment struct {
	frames *framer
	exited bool
}

// Attach starts a job or reconnects to one. When ctx ends, the job keeps running. Client.Run explains how a job differs from Run.
func (c *Client) Attach(ctx context.Context, job Job) (*Attachment, error) {
	frames, err := c.send(ctx, request{Job: &job})
	if err != nil {
		return nil, err
	}
	return &Attachment{frames: frames}, nil
}

// Send sends a message to the job. It does not wait for the job to read its input, so Stop is never delayed. Its only error
// is ErrLost.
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

// Receive returns the job's next message. It returns io.EOF once the job is stopped, and ErrLost if the caller may attach again.
func (a *Attachment) Receive() (JobOutput, error) {
	kind, payload, err := readReply(a.frames)
	switch {
	case err != nil:
		return JobOutput{}, err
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
	}
	return JobOutput{}, unexpectedFrame(kind)
}
