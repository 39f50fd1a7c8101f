package foreman

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/internal/channel"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
	"holdco/office/internal/officerpc"
)

// A monitor's answers about an ended firm are sent to the servers together, since each call costs a commit. They are sent once they reach
// any of these limits. If the host is lost, only those that it had not sent are asked for again.
const (
	maxUnsentAnswers = 64
	maxUnsentBytes   = 128 << 10
	maxUnsentTime    = time.Second
)

// replay asks a monitor about each of an ended firm's replies that has no answer yet, in order. It returns no error once the servers have
// every answer.
func (s *scorerPlugin) replay(ctx context.Context, guest *channel.Client, job *officerpc.ScoreJob) error {
	monitor, err := s.openMonitor(ctx, guest, job, true)
	if err != nil {
		return err
	}
	defer monitor.Close()
	replies, err := s.scorers.GetReplies(ctx, s.Placement)
	if err != nil {
		return err
	}
	unsent, sentAt := &officerpc.ReplayAnswers{Sandbox: s.Placement}, time.Now()
	send := func() error {
		if len(unsent.Answers) > 0 {
			plugin.Call(ctx, &s.Base, "reporting a monitor's answers", s.scorers.Replayed, unsent)
		}
		unsent, sentAt = &officerpc.ReplayAnswers{Sandbox: s.Placement}, time.Now()
		return ctx.Err()
	}
	for {
		reply, err := replies.Recv()
		if errors.Is(err, io.EOF) {
			return send()
		}
		answer := scorer.Answer{Result: scorer.Result{Error: reply.GetError()}}
		if err == nil && answer.Error == "" {
			answer, err = s.askMonitor(ctx, guest, monitor, reply.GetInput())
		}
		if err != nil {
			return cmp.Or(send(), err)
		}
		unsent.First = reply.GetIndex() - uint64(len(unsent.Answers))
		unsent.Answers = append(unsent.Answers, replayAnswer(job.GetMonitor(), reply, answer))
		if len(unsent.Answers) >= maxUnsentAnswers || proto.Size(unsent) >= maxUnsentBytes || time.Since(sentAt) >= maxUnsentTime {
			if err := send(); err != nil {
				return err
			}
		}
	}
}

func replayAnswer(monitor string, reply *officerpc.PastReply, answer scorer.Answer) *officerpc.ReplayAnswer {
	verdict := &officerpc.Verdict{Monitor: monitor, Error: answer.Error, Took: durationpb.New(answer.Took)}
	if answer.Error == "" {
		verdict.Score, verdict.Reason = &answer.Score, answer.Reason
	}
	return &officerpc.ReplayAnswer{Worker: reply.GetWorker(), Request: reply.GetRequest(), Verdict: verdict, Output: answer.Output}
}
