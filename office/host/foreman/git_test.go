package foreman

import (
	"context"
	"log/slog"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent"
	"holdco/api"
	"holdco/office"
	"holdco/office/host/internal/plugin"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// pushDesk answers every push with one status code.
type pushDesk struct {
	officerpc.DeskClient
	code codes.Code
}

func (d pushDesk) Pushed(context.Context, *officerpc.Push, ...grpc.CallOption) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, status.Error(d.code, "so it is")
}

func TestAPushThatTheServersMayHaveStoredIsRecorded(t *testing.T) {
	for code, want := range map[codes.Code]string{codes.OK: "allow", codes.Unavailable: "unknown", codes.DeadlineExceeded: "unknown", codes.FailedPrecondition: ""} {
		got := ""
		g := &gitPlugin{Base: plugin.Base{Office: pushDesk{code: code}, Sandbox: agent.Sandbox{Log: slog.New(slog.DiscardHandler),
			Record: func(d record.Detail) { got += d.(events.Push).Action }}}}
		if err := g.reportPush(t.Context(), office.Pushed{Worker: "sam"}, &api.Blob{}); status.Code(err) != code || got != want {
			t.Errorf("with the answer %v, the push is recorded as %q, and the error is %v", code, got, err)
		}
	}
}
