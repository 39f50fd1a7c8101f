package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/asciicast"
	"holdco/internal/channel"
	"holdco/record"
)

const (
	// sessionTimeout is how long a call waits for a sandbox's session, that is, for its channel to be open and its host to have a lease
	// and enough disk space.
	sessionTimeout = 15 * time.Second
	// maxTerminalSide limits both the columns and the rows of a terminal.
	maxTerminalSide = 10_000
)

type execStream = grpc.BidiStreamingServer[api.ExecInput, api.ExecOutput]

// Exec connects an operator to a job in a sandbox. The leader has already checked the request. The operator's client and
// the guest hold all of the job's state, so the job survives a restart of this agent.
func (h hostService) Exec(stream execStream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	attach := first.GetAttach()
	sb := h.findSandbox(attach.GetSandbox())
	if sb == nil {
		return status.Errorf(codes.Unavailable, "host %s has not taken the sandbox up; see `holdco sandbox list`", h.name)
	}
	waiting, cancel := context.WithTimeout(stream.Context(), sessionTimeout)
	defer cancel()
	s, err := sb.awaitSession(waiting)
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	switch err := sb.relayJob(stream, s.guest, attach); {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, channel.ErrLost), stream.Context().Err() != nil:
		return status.Error(codes.Unavailable, channel.ErrLost.Error())
	default:
		return status.Error(codes.Aborted, err.Error())
	}
}

func (sb *sandbox) relayJob(stream execStream, guest *channel.Client, attach *api.ExecAttach) error {
	request := channel.Job{ID: attach.GetId(), Attempt: attach.GetAttempt(), From: attach.GetFrom()}
	if !attach.GetResume() {
		request.Start = sb.jobStart(attach)
	}
	rec := sb.startRecording(attach)
	job, err := guest.Attach(stream.Context(), request)
	if err != nil {
		return err
	}
	go func() {
		// Send the terminal's size first, as it may have changed while the client was away. Any failure here shows in Receive.
		in := &api.ExecInput{Resize: attach.GetTerminal()}
		for err := error(nil); err == nil; in, err = stream.Recv() {
			size := terminalSize(in.GetResize())
			rec.resize(size)
			_ = job.Send(channel.JobInput{Stdin: in.GetStdin(), Offset: in.GetOffset(), EOF: in.GetEof(), Heard: in.GetHeard(), Size: size, Stop: in.GetStop()})
		}
	}()
	for {
		out, err := job.Receive()
		if err != nil {
			return err
		}
		if err := rec.addOutput(stream.Context(), out); errors.Is(err, errRecordingFull) {
			_ = job.Send(channel.JobInput{Stop: true}) // If this is lost, the job still ends when no client reattaches.
			return err
		} else if err != nil {
			return err
		}
		reply := &api.ExecOutput{Stdout: out.Stdout, Stderr: out.Stderr, Taken: out.Taken}
		if out.Status != nil {
			reply.Status = new(int32(*out.Status))
		}
		if stream.Send(reply) != nil {
			return channel.ErrLost
		}
	}
}

// jobStart records an operator's command or copy, and returns the command to run for it.
func (sb *sandbox) jobStart(attach *api.ExecAttach) *channel.CommandSpec {
	start := &channel.CommandSpec{
		Args: attach.GetArgs(), Root: attach.GetRoot(), Terminal: terminalSize(attach.GetTerminal()),
		Linger: attach.GetReconnect().AsDuration(), Limit: attach.GetTimeout().AsDuration(),
	}
	if attach.GetTerm() != "" {
		start.Env = []string{"TERM=" + attach.GetTerm()}
	}
	c := attach.GetCopy()
	if c == nil {
		sb.addEvent(record.OperatorExec{ID: attach.GetId(), Args: start.Args, Root: start.Root})
		return start
	}
	sb.addEvent(record.Freeform("operator_copy", map[string]any{"id": attach.GetId(), "path": c.GetPath(), "inward": c.GetInward(), "name": c.GetName(), "root": start.Root}))
	start.Helper, start.Args = true, []string{channel.GuestBinary, channel.PackCommand, c.GetPath()}
	if c.GetInward() {
		start.Args = []string{channel.GuestBinary, channel.UnpackCommand, c.GetPath(), c.GetName()}
	}
	return start
}

func terminalSize(s *api.TerminalSize) *channel.Size {
	if s == nil {
		return nil
	}
	fit := func(n uint32) uint16 { return uint16(min(max(n, 1), maxTerminalSide)) }
	return &channel.Size{Columns: fit(s.GetColumns()), Rows: fit(s.GetRows())}
}

// An operator's terminal is recorded. So that it can't crowd out other events, its output is rate-limited and its total size is
// capped.
const (
	recordingBytesPerSecond = 256 << 10
	recordingBurst          = 2 << 20
	// minFrameCost is the least number of bytes that a piece of output is charged against the rate limit.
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
