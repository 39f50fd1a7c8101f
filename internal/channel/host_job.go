package channel

import (
	"context"
	"encoding/binary"
	"io"
)

// A job is a command that outlives its channel. Init keeps what the job's owner has not confirmed, and the
// owner keeps the input that init has not, so whatever lies between the two needs no memory.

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
	frames, err := c.send(ctx, request{Job: &job})
	if err != nil {
		return nil, err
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
