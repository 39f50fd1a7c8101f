package server

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

func (e engine) Exec(near grpc.BidiStreamingServer[api.ExecInput, api.ExecOutput]) error {
	ctx, cancel := context.WithCancel(near.Context())
	defer cancel()
	first, err := near.Recv()
	if err != nil {
		return err
	}
	view := e.state.View()
	sandbox, err := findSandbox(view, first.GetSandbox())
	if err != nil {
		return err
	}
	info := sandbox.GetInfo()
	if err := mayExec(info, first); err != nil {
		return err
	}
	agent, err := e.agentOf(fsm.Get[*api.Host](view, info.GetHost()))
	if err != nil {
		return err
	}
	far, err := agent.Exec(ctx)
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "host %s does not answer (%s); check that its agent is running, and that the servers can reach its --listen port",
			info.GetHost(), status.Convert(err).Message())
	}
	first.Sandbox = wire.PlacementOf(info).Key()
	_ = far.Send(first) // a failure shows when the reply is read
	return rpc.Relay(near, far, func() any { return &api.ExecInput{} }, func() any { return &api.ExecOutput{} })
}

func mayExec(sandbox *api.Sandbox, r *api.ExecInput) error {
	needs := []string{"operator-shell"}
	if r.GetRoot() {
		needs = append(needs, "root")
	}
	for _, permit := range needs {
		if !slices.Contains(sandbox.GetProfile().GetPermit(), permit) {
			return status.Errorf(codes.PermissionDenied, "the profile of %s does not permit %s; make the sandbox from one that lists it under `permit`", sandbox.GetName(), permit)
		}
	}
	switch {
	case len(r.GetArgs()) == 0:
		return status.Error(codes.InvalidArgument, "there is no command to run; give one in args")
	case sandbox.GetState() == wire.Paused:
		return status.Errorf(codes.FailedPrecondition, "%s is paused; `holdco sandbox resume %[1]s` lets it go on", sandbox.GetName())
	case sandbox.GetState() != wire.Running:
		return status.Errorf(codes.FailedPrecondition, "%s is %s, not running; see `holdco sandbox show %s`", sandbox.GetName(), sandbox.GetState(), sandbox.GetName())
	}
	return nil
}
