package agent

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/record"
)

const (
	// sessionTimeout is how long one call waits for a sandbox that has no session.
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
			_ = job.Send(channel.JobInput{Stop: true}) // If this is lost, the job ends once no client comes back.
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
