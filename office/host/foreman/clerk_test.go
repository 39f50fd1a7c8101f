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
	"holdco/office/internal/officerpc"
)

// closingDesk ends the caller's session with each call, and answers some time after.
type closingDesk struct {
	officerpc.DeskClient
	endSession context.CancelFunc
	after      time.Duration
}

func (d closingDesk) CallTool(ctx context.Context, _ *officerpc.ToolCall, _ ...grpc.CallOption) (*officerpc.ToolReply, error) {
	d.endSession()
	select {
	case <-time.After(d.after):
		return &officerpc.ToolReply{Text: "T1 is now done."}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestACallThatEndsItsSessionIsRecorded(t *testing.T) {
	for after, want := range map[time.Duration]any{lastAnswer / 2: "T1 is now done.", time.Hour: nil} {
		synctest.Test(t, func(t *testing.T) {
			session, end := context.WithCancel(t.Context())
			defer end()
			var recorded any
			box := agent.Sandbox{Log: slog.New(slog.DiscardHandler), Record: func(_ string, detail map[string]any) { recorded = detail["reply"] }}
			c := &clerk{worker: &worker{servers: servers{DeskClient: closingDesk{endSession: end, after: after}}, box: box}}
			if _, _, err := c.Call(session, "update_task", nil); recorded != want || (err != nil) != (want == nil) {
				t.Errorf("an answer after %s is recorded as %v, with the error %v", after, recorded, err)
			}
		})
	}
}

// slowDesk takes a second over each call, and refuses every assign_task.
type slowDesk struct {
	officerpc.DeskClient
	closed *atomic.Int32
}

func (d slowDesk) CallTool(_ context.Context, call *officerpc.ToolCall, _ ...grpc.CallOption) (*officerpc.ToolReply, error) {
	time.Sleep(time.Second)
	if office.Closes(call.GetTool(), call.GetArgs()) {
		d.closed.Add(1)
	}
	return &officerpc.ToolReply{Refused: call.GetTool() == "assign_task"}, nil
}

func (slowDesk) AdmitModel(context.Context, *officerpc.Admission, ...grpc.CallOption) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (slowDesk) AskNet(_ context.Context, q *officerpc.Question, _ ...grpc.CallOption) (*officerpc.Answer, error) {
	return &officerpc.Answer{Text: "Blocked " + q.GetHost()}, nil
}

func slowClerk() (*clerk, *atomic.Int32) {
	closed := new(atomic.Int32)
	box := agent.Sandbox{Log: slog.New(slog.DiscardHandler), Record: func(string, map[string]any) {}}
	return &clerk{worker: &worker{servers: servers{DeskClient: slowDesk{closed: closed}}, box: box}}, closed
}

func TestAClosingCallIsRefusedAfterAFailedCallOfItsReply(t *testing.T) {
	failCall := func(ctx context.Context, c *clerk) { _, _, _ = c.Call(ctx, "assign_task", nil) }
	failures := map[string]func(context.Context, *clerk){
		"before it":          failCall,
		"of a harness's own": func(ctx context.Context, c *clerk) { _ = c.ReportFailure(ctx, "bash") },
		"beside it":          func(ctx context.Context, c *clerk) { go failCall(ctx, c) },
		"that arrives late": func(ctx context.Context, c *clerk) {
			time.AfterFunc(siblingWait/2, func() { failCall(ctx, c) })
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
				c, closed := slowClerk()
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
	c, _ := slowClerk()
	for _, host := range []string{"a.example", "a.example", "b.example"} {
		c.ask(host, 0)
	}
	for _, want := range []string{"Blocked a.example\nBlocked b.example", ""} {
		if got, err := c.Blocked(t.Context()); got != want {
			t.Errorf("it is told %q, with the error %v; want %q", got, err, want)
		}
	}
}
