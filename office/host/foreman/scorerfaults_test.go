package foreman

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent"
	"holdco/agent/driver/drivertest"
	"holdco/agent/driver/namespace"
	"holdco/api"
	"holdco/internal/wire"
	"holdco/netguard"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

const passingProgram = "#!/bin/sh\necho 1 > $SCORE\n"

// fakeScorers is the servers' side of one try of passingProgram. It calls during each time that the try's input is asked for.
type fakeScorers struct {
	officerpc.ScorersClient
	api.EngineClient
	during func() error
	answer *officerpc.ScoreAnswer
	end    context.CancelFunc
}

type fakeStream[T any] struct {
	grpc.ClientStream
	only *T
}

func (s *fakeStream[T]) Recv() (message *T, err error) {
	if message, s.only = s.only, nil; message == nil {
		return nil, io.EOF
	}
	return message, nil
}

func (*fakeScorers) GetScoreJob(context.Context, *wire.Placement, ...grpc.CallOption) (*officerpc.ScoreJob, error) {
	blob := &api.Blob{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(passingProgram))), Size: int64(len(passingProgram))}
	return &officerpc.ScoreJob{SiteGone: "the site is gone", Scorer: &api.Scorer{Run: &api.Reference{Name: "check", Blob: blob}, Timeout: durationpb.New(time.Minute)}}, nil
}

func (*fakeScorers) GetBlob(context.Context, *api.Blob, ...grpc.CallOption) (grpc.ServerStreamingClient[api.Chunk], error) {
	return &fakeStream[api.Chunk]{only: &api.Chunk{Data: []byte(passingProgram)}}, nil
}

func (f *fakeScorers) GetScoreInput(context.Context, *wire.Placement, ...grpc.CallOption) (grpc.ServerStreamingClient[officerpc.ScoreInput], error) {
	return &fakeStream[officerpc.ScoreInput]{}, f.during()
}

func (f *fakeScorers) Scored(_ context.Context, answer *officerpc.ScoreAnswer, _ ...grpc.CallOption) (*emptypb.Empty, error) {
	f.answer = answer
	f.end()
	return nil, nil //nolint:nilnil // The reply is not read.
}

//nolint:unparam // The faults share one signature, and some return no error.
func TestAFaultAroundAProgramIsNeverAScore(t *testing.T) {
	t.Parallel()
	sandbox := drivertest.NewBench(t, drivertest.Subject{New: namespace.New}).Start(t, &api.Profile{Permit: spec.ScorerPermits})
	var hooks agent.Hooks
	var kills, outages int64
	for wantError, fault := range map[string]func() error{
		"": func() error { // An outage is no answer, so the try starts again.
			if outages++; outages == 1 {
				return status.Error(codes.Unavailable, "no leader")
			}
			return nil
		},
		"the scorer could not be given its input: no export": func() error { return status.Error(codes.DataLoss, "no export") },
		"no route": func() error { hooks.RouteFailed("no route"); return nil },
		"the site is gone": func() error {
			conn, _ := net.Pipe()
			hooks.Serve(t.Context(), officerpc.AppsService, "", conn)
			return nil
		},
		"a process in the scorer's sandbox was killed for lack of memory, so the scorer's answer is not used": func() error { kills++; return nil },
	} {
		ctx, cancel := context.WithCancel(sandbox.Context(t))
		servers := &fakeScorers{during: fault, end: cancel}
		hooks = scorerHooks(plugin.Base{Engine: servers, Sandbox: agent.Sandbox{Log: slog.New(slog.DiscardHandler), MemoryKills: func() int64 { return kills }}}, servers)
		hooks.Run(ctx, sandbox.Client)
		cancel()
		if got := servers.answer; got == nil || got.GetError() != wantError || (got.Score != nil) != (wantError == "") {
			t.Errorf("the answer is %v, want the error %q", got, wantError)
		}
	}
}

// fakeJudging is the servers' side of one try of a judge that has no time to answer.
type fakeJudging struct{ fakeScorers }

func (*fakeJudging) GetScoreJob(context.Context, *wire.Placement, ...grpc.CallOption) (*officerpc.ScoreJob, error) {
	return &officerpc.ScoreJob{Scorer: &api.Scorer{Timeout: durationpb.New(time.Millisecond)}}, nil
}

func (*fakeJudging) SettleScorer(context.Context, *officerpc.Settlement, ...grpc.CallOption) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func TestAJudgeThatWaitsOutItsTimeoutNamesTheProvidersRefusal(t *testing.T) {
	t.Parallel()
	sandbox := drivertest.NewBench(t, drivertest.Subject{New: namespace.New}).Start(t, &api.Profile{Permit: spec.ScorerPermits})
	ctx, cancel := context.WithCancel(sandbox.Context(t))
	defer cancel()
	servers := &fakeJudging{fakeScorers{end: cancel}}
	host := agent.Sandbox{Log: slog.New(slog.DiscardHandler), MemoryKills: func() int64 { return 0 }, Secret: func(string) string { return "" }}
	hooks := scorerHooks(plugin.Base{Engine: servers, Sandbox: host}, servers)
	servers.during = func() error {
		return hooks.Meter.Settle(ctx, "1", netguard.Usage{Status: http.StatusTooManyRequests, Failure: "slow down", Throttled: true})
	}
	hooks.Run(ctx, sandbox.Client)
	if got := servers.answer; got == nil || got.Score != nil || !strings.HasSuffix(got.GetError(), "(HTTP 429: slow down)") {
		t.Errorf("the answer is %v", got)
	}
}
