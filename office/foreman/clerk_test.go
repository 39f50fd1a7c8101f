package foreman

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"holdco/agent"
	"holdco/office/internal/desk"
)

// closingDesk ends the caller's session with each call, and answers some time after.
type closingDesk struct {
	desk.DeskClient
	endSession context.CancelFunc
	after      time.Duration
}

func (d closingDesk) CallTool(ctx context.Context, _ *desk.ToolCall, _ ...grpc.CallOption) (*desk.ToolReply, error) {
	d.endSession()
	select {
	case <-time.After(d.after):
		return &desk.ToolReply{Text: "T1 is now done."}, nil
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
