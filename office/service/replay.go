package service

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/events"
	"holdco/office/internal/monitorview"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
	"holdco/server"
)

// This file serves the sandbox of a passive monitor that is run on an ended firm.

func (a scorersAPI) GetReplies(p *wire.Placement, stream grpc.ServerStreamingServer[officerpc.PastReply]) error {
	ctx := stream.Context()
	caller, job, err := a.jobOf(ctx, p)
	if err != nil {
		return err
	}
	if job.Replay == nil {
		return status.Error(codes.FailedPrecondition, "this sandbox runs no monitor on an ended firm")
	}
	// The record is read to its end first. A monitor may take hours, and must score nothing of a record that has lost events.
	view := a.showFirm(caller.firm)
	history := monitorview.NewHistory(view)
	_, err = a.readForScorer(ctx, view, func() (bool, error) { return true, nil }, func(event *api.Event) error {
		history.Read(event)
		return nil
	})
	if err != nil && status.Code(err) != codes.Unavailable && ctx.Err() == nil {
		return a.failTry(ctx, p, err)
	} else if err != nil {
		return err
	}
	m := job.Replay.Monitor
	for reply := range history.Replies(monitorview.Monitor{
		WithWords: m.GetSees() == spec.SeesAll,
		Watches:   func(worker, role string) bool { return spec.Watches(m, worker, role) },
		About: func(worker, role, prompt string) *officerpc.Watched {
			return office.Watched(caller, worker, role, prompt)
		},
	}, job.Replay.Answered) {
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
	return nil
}

// Replayed commits each answer together with its event, so that the record has it exactly once whatever becomes of the host.
func (a scorersAPI) Replayed(ctx context.Context, r *officerpc.ReplayAnswers) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.ScorerPlugin, nil, func(d *draft, caller callingSandbox) error {
		job, _ := office.ScoreJobOf(caller, caller.worker)
		if job.Replay == nil || r.GetFirst() > job.Replay.Answered {
			return status.Error(codes.FailedPrecondition, "these are not the next answers of a monitor that runs in this sandbox")
		}
		answers := r.GetAnswers()[min(job.Replay.Answered-r.GetFirst(), uint64(len(r.GetAnswers()))):] // A repeated call adds nothing.
		for _, answer := range answers {
			v := answer.GetVerdict()
			if v == nil {
				return status.Error(codes.InvalidArgument, "an answer has no verdict")
			}
			about := &api.Sandbox{Name: officerpc.SandboxName(d.name, answer.GetWorker()), Firm: d.name, FirmId: d.id()}
			if err := server.AddEvent(d.tx, about, events.Monitor{Monitor: job.Replay.Name, Scorer: job.Replay.Digest, Worker: answer.GetWorker(),
				Request: answer.GetRequest(), Score: v.Score, Reason: v.GetReason(), Error: v.GetError(), Output: answer.GetOutput(),
				Milliseconds: v.GetTook().AsDuration().Milliseconds(), Replayed: true}); err != nil {
				return err
			}
		}
		return d.apply(office.Replayed{Sandbox: caller.worker, Answers: answers})
	})
}
