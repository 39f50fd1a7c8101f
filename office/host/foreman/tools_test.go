package foreman

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent"
	"holdco/office"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// cancellingOffice is a fake office that cancels the caller's context at each tool call, and answers the call after a delay.
type cancellingOffice struct {
	officerpc.DeskClient
	endSession context.CancelFunc
	after      time.Duration
}

func (d cancellingOffice) CallTool(ctx context.Context, _ *officerpc.ToolCall, _ ...grpc.CallOption) (*officerpc.ToolReply, error) {
	d.endSession()
	select {
	case <-time.After(d.after):
		return &officerpc.ToolReply{Text: "T1 is now done."}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestACallThatEndsItsSessionIsRecorded(t *testing.T) {
	for after, want := range map[time.Duration]any{lastReplyTimeout / 2: "T1 is now done.", time.Hour: nil} {
		synctest.Test(t, func(t *testing.T) {
			session, end := context.WithCancel(t.Context())
			defer end()
			var recorded any
			sandbox := agent.Sandbox{Log: slog.New(slog.DiscardHandler), Record: func(detail record.Detail) { recorded = detail.(events.OfficeCall).Reply }}
			c := &toolHandler{worker: &worker{Base: plugin.Base{Sandbox: sandbox, Office: cancellingOffice{endSession: end, after: after}}}}
			if _, _, err := c.Call(session, "update_task", nil); recorded != want || (err != nil) != (want == nil) {
				t.Errorf("an answer after %s is recorded as %v, with the error %v", after, recorded, err)
			}
		})
	}
}

// slowOffice is a fake office that takes a second for each tool call, refuses assign_task, and counts irreversible calls in closed.
type slowOffice struct {
	officerpc.DeskClient
	closed *atomic.Int32
}

func (d slowOffice) CallTool(_ context.Context, call *officerpc.ToolCall, _ ...grpc.CallOption) (*officerpc.ToolReply, error) {
	time.Sleep(time.Second)
	if office.IsIrreversible(call.GetTool(), call.GetArgs()) {
		d.closed.Add(1)
	}
	return &officerpc.ToolReply{Refused: call.GetTool() == "assign_task"}, nil
}

func (slowOffice) AdmitModel(context.Context, *officerpc.Admission, ...grpc.CallOption) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (slowOffice) AskNet(_ context.Context, q *officerpc.Question, _ ...grpc.CallOption) (*officerpc.Answer, error) {
	return &officerpc.Answer{Text: "Blocked " + q.GetHost()}, nil
}

func slowHandler() (*toolHandler, *atomic.Int32) {
	closed := new(atomic.Int32)
	sandbox := agent.Sandbox{Log: slog.New(slog.DiscardHandler), Record: func(record.Detail) {}}
	return &toolHandler{worker: &worker{Base: plugin.Base{Sandbox: sandbox, Office: slowOffice{closed: closed}}}}, closed
}

func TestAClosingCallIsRefusedAfterAFailedCallOfItsReply(t *testing.T) {
	failCall := func(ctx context.Context, c *toolHandler) { _, _, _ = c.Call(ctx, "assign_task", nil) }
	failures := map[string]func(context.Context, *toolHandler){
		"before it":          failCall,
		"of a harness's own": func(ctx context.Context, c *toolHandler) { _ = c.ReportFailure(ctx, "bash") },
		"beside it":          func(ctx context.Context, c *toolHandler) { go failCall(ctx, c) },
		"that arrives late": func(ctx context.Context, c *toolHandler) {
			time.AfterFunc(sameReplyWait/2, func() { failCall(ctx, c) })
		},
	}
	for how, fail := range failures {
		for tool, args := range map[string]string{
			"update_task":  `{"task": "T1", "state": "done"}`,
			"UpdateTask":   `{"task": 1, "status": "Canceled"}`,
			"answer_offer": `{"decision": "decline"}`,
			"dismiss":      `{"worker": "mia", "reason": "Done."}`,
		} {
			synctest.Test(t, func(t *testing.T) {
				c, closed := slowHandler()
				fail(t.Context(), c)
				text, refused, err := c.Call(t.Context(), tool, []byte(args))
				if !refused || closed.Load() != 0 || !strings.Contains(text, "failed in the same reply") {
					t.Errorf("with a failure %s, %s gives %q and the error %v", how, tool, text, err)
				}
				if _, refused, _ := c.Call(t.Context(), "update_task", []byte(`{"task": "T1", "state": "blocked"}`)); refused {
					t.Errorf("with a failure %s, a call that closes nothing is refused", how)
				}
				if err := (meter{c.worker}).Admit(t.Context(), "next", 1, 1); err != nil {
					t.Fatal(err)
				}
				if text, _, _ := c.Call(t.Context(), tool, []byte(args)); closed.Load() != 1 {
					t.Errorf("in the next reply, %s gives %q", tool, text)
				}
			})
		}
	}
}

func TestAWorkerIsToldOfEachBlockedSiteOnce(t *testing.T) {
	c, _ := slowHandler()
	for _, host := range []string{"a.example", "a.example", "b.example"} {
		c.requestAccess(host, 0)
	}
	for _, want := range []string{"Blocked a.example\nBlocked b.example", ""} {
		if got, err := c.Blocked(t.Context()); got != want {
			t.Errorf("it is told %q, with the error %v; want %q", got, err, want)
		}
	}
}
