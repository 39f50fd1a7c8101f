package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// foremanAPI implements the Desk service on a server. The foreman calls it from a host, on behalf of one sandbox. Its methods are in
// workers.go, modelrequests.go and git.go.
type foremanAPI struct {
	*service
	officerpc.UnimplementedDeskServer
}

// callingSandbox is the sandbox on whose behalf a host calls. Its firm and worker come from the sandbox's row, never from the
// guest.
type callingSandbox struct {
	firm
	// worker is the worker's id or, for a shared sandbox, that sandbox's name within the firm.
	worker  string
	sandbox *wire.Sandbox
}

// identifyCaller checks that the sandbox is placed on the calling host, and is of the kind that the named plugin runs.
func identifyCaller(ctx context.Context, view *fsm.View, p *wire.Placement, plugin string) (callingSandbox, error) {
	sandbox, err := server.HeldSandbox(ctx, view, p)
	if err != nil {
		return callingSandbox{}, err
	}
	if sandbox.GetWiring().GetAttendant() != plugin {
		return callingSandbox{}, status.Errorf(codes.PermissionDenied, "%s is no %s sandbox", p.GetName(), plugin)
	}
	name, worker := officerpc.SplitName(p.GetName())
	return callingSandbox{firm{view, name}, worker, sandbox}, nil
}

// activeCaller is like identifyCaller, but refuses a sandbox that is moving, has failed or is being deleted. A sandbox that is
// being deleted may be left from an earlier firm of the same name.
func activeCaller(ctx context.Context, view *fsm.View, p *wire.Placement, plugin string) (callingSandbox, error) {
	caller, err := identifyCaller(ctx, view, p, plugin)
	switch state := caller.sandbox.GetInfo().GetState(); state {
	case wire.Deleting:
		err = status.Error(codes.FailedPrecondition, "the firm has ended, or this worker has left it")
	case wire.Moving, wire.Failed:
		err = status.Error(codes.FailedPrecondition, "this sandbox is "+state)
	}
	return caller, err
}

// changeAsCaller commits a change to the calling sandbox's firm, if activeCaller accepts the sandbox.
func (a foremanAPI) changeAsCaller(ctx context.Context, p *wire.Placement, plugin string, reply proto.Message, write func(*draft, callingSandbox) error) error {
	name, _ := officerpc.SplitName(p.GetName())
	return a.change(ctx, name, reply, func(d *draft) error {
		caller, err := activeCaller(ctx, d.view, p, plugin)
		if err != nil {
			return err
		}
		return write(d, caller)
	})
}

// report applies a command for the calling sandbox. It is for commands that do no harm if a repeated call applies them twice.
func (a foremanAPI) report(ctx context.Context, p *wire.Placement, plugin string, command office.Command) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.changeAsCaller(ctx, p, plugin, nil, func(d *draft, _ callingSandbox) error { return d.apply(command) })
}

// checkBlob checks that the servers have a blob. A nil blob passes.
func (a foremanAPI) checkBlob(ctx context.Context, blob *api.Blob) error {
	if blob == nil {
		return nil
	}
	return a.engine.CheckBlob(ctx, blob)
}
