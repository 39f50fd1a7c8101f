package agent

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/time/rate"

	"holdco/api"
	"holdco/internal/asciicast"
	"holdco/internal/channel"
	"holdco/record"
)

// A terminal's output is slowed to this rate and ended at this size, so that it can't crowd out the rest of the record.
const (
	recordingBytesPerSecond = 256 << 10
	recordingBurst          = 2 << 20
	// minFrameCost is how many bytes even the smallest piece of output counts as, for the rate.
	minFrameCost = 2 << 10
	maxRecording = 64 << 20
)

var errRecordingFull = fmt.Errorf("the terminal has shown %d MiB, which is all that a recording holds; open another, and send large output to a file", maxRecording>>20)

// recording writes an operator's terminal session to the record. A command with no terminal has a nil recording, which does
// nothing.
type recording struct {
	sandbox *sandbox
	id      string
	limiter *rate.Limiter
	offset  uint64
}

func (sb *sandbox) startRecording(attach *api.ExecAttach) *recording {
	size := terminalSize(attach.GetTerminal())
	if size == nil {
		return nil
	}
	r := &recording{sandbox: sb, id: attach.GetId(), limiter: rate.NewLimiter(recordingBytesPerSecond, recordingBurst), offset: attach.GetFrom()}
	if !attach.GetResume() {
		r.add(asciicast.Frame{Code: asciicast.Open, Columns: size.Columns, Rows: size.Rows, Term: attach.GetTerm(), Root: attach.GetRoot()})
	}
	return r
}

func (r *recording) add(frame asciicast.Frame) {
	frame.Recording = r.id
	r.sandbox.addEvent(record.Freeform(asciicast.Kind, frame.Detail()))
}

func (r *recording) resize(size *channel.Size) {
	if r != nil && size != nil {
		r.add(asciicast.Frame{Code: asciicast.Resize, Columns: size.Columns, Rows: size.Rows})
	}
}

// addOutput records output. Call it before sending that output, so that the operator never sees anything that the record lacks.
func (r *recording) addOutput(ctx context.Context, out channel.JobOutput) error {
	if r == nil {
		return nil
	}
	if out.Status != nil {
		r.add(asciicast.Frame{Code: asciicast.Exit, Offset: r.offset, Status: *out.Status})
	}
	data := slices.Concat(out.Stdout, out.Stderr)
	if len(data) == 0 {
		return nil
	} else if r.offset+uint64(len(data)) > maxRecording {
		return errRecordingFull
	}
	if err := r.limiter.WaitN(ctx, max(len(data), minFrameCost)); err != nil {
		return err
	}
	r.add(asciicast.Frame{Code: asciicast.Output, Offset: r.offset, Data: data})
	r.offset += uint64(len(data))
	return nil
}
