package server

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// usageTimeout outlasts the host's own wait for its guest.
const usageTimeout = 8 * time.Second

func (e engine) GetUsage(ctx context.Context, r *api.Name) (*api.Usage, error) {
	view := e.state.View()
	sandbox, err := findSandbox(view, r.GetName())
	if err != nil {
		return nil, err
	}
	info := sandbox.GetInfo()
	if err := checkRunning(info); err != nil {
		return nil, err
	}
	agent, err := e.agentOf(fsm.Get[*api.Host](view, info.GetHost()))
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	usage, err := agent.GetUsage(asking, &api.Name{Name: wire.PlacementOf(info).Key()})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, hostNotAnswering(codes.FailedPrecondition, info, err)
	}
	return usage, nil
}

func hostNotAnswering(code codes.Code, sandbox *api.Sandbox, cause error) error {
	return status.Errorf(code, "host %s does not answer (%s); check that its agent is running, and that the servers can reach its --listen port",
		sandbox.GetHost(), status.Convert(cause).Message())
}
