package server

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

func (e engine) PauseSandbox(ctx context.Context, r *api.Name) (*api.Sandbox, error) {
	return e.setPause(ctx, r.GetName(), true)
}

func (e engine) ResumeSandbox(ctx context.Context, r *api.Name) (*api.Sandbox, error) {
	return e.setPause(ctx, r.GetName(), false)
}

// pauseState returns the state that a sandbox should reach, given whether it is to be paused.
func pauseState(pause bool) string {
	if pause {
		return wire.Paused
	}
	return wire.Running
}

// setPause pauses or resumes a sandbox, and returns once the sandbox's host has reported the change.
func (e engine) setPause(ctx context.Context, name string, pause bool) (*api.Sandbox, error) {
	err := e.Update(ctx, func(tx *fsm.Tx) error {
		sandbox, err := pausable(tx.View, name)
		if err == nil && sandbox.GetPause() != pause {
			sandbox = proto.CloneOf(sandbox)
			sandbox.Pause = pause
			putSandbox(tx, sandbox)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	var info *api.Sandbox
	err = e.state.Until(ctx, func(view *fsm.View) (bool, error) {
		sandbox, err := pausable(view, name)
		info = sandbox.GetInfo()
		switch {
		case err != nil:
			return false, err
		case sandbox.GetPause() != pause:
			return false, status.Errorf(codes.Aborted, "someone else has since asked for %s to be %s", name, pauseState(!pause))
		case info.GetState() == pauseState(pause):
			return true, nil
		case fsm.Get[*api.Host](view, info.GetHost()).GetState() == wire.Down:
			return false, status.Errorf(codes.FailedPrecondition, "host %s is down; %s will be %s once it returns", info.GetHost(), name, pauseState(pause))
		}
		return false, nil
	})
	return info, err
}

func pausable(view *fsm.View, name string) (*wire.Sandbox, error) {
	sandbox, err := findSandbox(view, name)
	switch info := sandbox.GetInfo(); {
	case err != nil:
		return nil, err
	case info.GetFirm() != "":
		return nil, status.Errorf(codes.FailedPrecondition, "%s belongs to the firm %s, whose sandboxes can't be paused or resumed one by one", name, info.GetFirm())
	case !wire.Started(info):
		return nil, status.Errorf(codes.FailedPrecondition, "%s is %s, so it can't be paused or resumed; see `holdco sandbox show %[1]s`", name, info.GetState())
	}
	return sandbox, nil
}
