package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/lazyre"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
)

// This file has the calls that a server makes to the agent of one running sandbox.

// usageTimeout bounds GetUsage's call to the agent. It is longer than the agent's own timeout for asking the guest.
const usageTimeout = 8 * time.Second

func (e engine) GetUsage(ctx context.Context, r *api.Name) (*api.Usage, error) {
	info, host, err := e.findRunning(r.GetName())
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	usage, err := e.agentOf(host).GetUsage(asking, &api.Name{Name: wire.PlacementOf(info).Key()})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, hostNotAnswering(codes.FailedPrecondition, info, err)
	}
	return usage, nil
}

// findRunning returns a sandbox and its host, or an error unless the sandbox is running.
func (s *Server) findRunning(name string) (*api.Sandbox, *api.Host, error) {
	view := s.state.View()
	sandbox, err := findSandbox(view, name)
	if err != nil {
		return nil, nil, err
	}
	info := sandbox.GetInfo()
	return info, fsm.Get[*api.Host](view, info.GetHost()), checkRunning(info)
}

func hostNotAnswering(code codes.Code, sandbox *api.Sandbox, cause error) error {
	return status.Errorf(code, "host %s does not answer (%s); check that its agent is running, and that the servers can reach its --listen port",
		sandbox.GetHost(), status.Convert(cause).Message())
}

// DialService connects to a service of a sandbox's plugin, through a tunnel to the sandbox's host. It works on followers too.
func (s *Server) DialService(ctx context.Context, name, service string) (net.Conn, error) {
	info, host, err := s.findRunning(name)
	if err != nil {
		return nil, err
	}
	conn, err := tunnel.Open(ctx, s.identity.ClientTLS(pki.Peer{Role: pki.Agent, Name: info.GetHost()}, pki.Tunnel), host.GetAddress(),
		&wire.Tunnel{From: wire.PlacementOf(info), Route: service})
	if err != nil {
		return nil, hostNotAnswering(codes.FailedPrecondition, info, err)
	}
	return conn, nil
}

func (e engine) Exec(near grpc.BidiStreamingServer[api.ExecInput, api.ExecOutput]) error {
	ctx, cancel := context.WithCancel(near.Context())
	defer cancel()
	first, err := near.Recv()
	if err != nil {
		return err
	}
	attach := first.GetAttach()
	if err := checkAttach(attach); err != nil {
		return invalid(err)
	}
	view := e.state.View()
	sandbox, err := findSandbox(view, attach.GetSandbox())
	if err != nil {
		return err
	}
	info := sandbox.GetInfo()
	if err := mayExec(info, attach); err != nil {
		return err
	}
	far, err := e.agentOf(fsm.Get[*api.Host](view, info.GetHost())).Exec(ctx)
	// On a first attempt no command has started yet, so this error's code tells the client not to try to reconnect.
	if err != nil && attach.GetAttempt() == 0 {
		return hostNotAnswering(codes.FailedPrecondition, info, err)
	} else if err != nil {
		return hostNotAnswering(codes.Unavailable, info, err)
	}
	attach.Sandbox = wire.PlacementOf(info).Key()
	_ = far.Send(first) // If the send fails, reading the reply returns the error.
	return rpc.Relay(near, far, func() any { return &api.ExecInput{} }, func() any { return &api.ExecOutput{} })
}

var (
	execID       = lazyre.New(`^[a-z0-9]{8,32}$`)
	terminalType = lazyre.New(`^[\w.+-]{0,64}$`)
)

func checkAttach(a *api.ExecAttach) error {
	const maxPath = 4096
	switch reconnect := a.GetReconnect().AsDuration(); {
	case !execID.MatchString(a.GetId()):
		return errors.New("the first message needs attach, with an id of 8 to 32 lowercase letters and digits")
	case (len(a.GetArgs()) == 0) == (a.GetCopy() == nil):
		return errors.New("give either a command in args, or copy")
	case a.GetCopy() != nil && a.GetTerminal() != nil:
		return errors.New("a copy takes no terminal")
	case len(a.GetCopy().GetPath())+len(a.GetCopy().GetName()) > maxPath:
		return fmt.Errorf("the copy's path is longer than %d bytes", maxPath)
	case !terminalType.MatchString(a.GetTerm()):
		return fmt.Errorf("%.80q is not a type of terminal; set TERM to one such as xterm-256color", a.GetTerm())
	case reconnect < 0 || reconnect > api.MaxReconnect:
		return fmt.Errorf("reconnect is %s; give up to an hour", reconnect)
	}
	return nil
}

func mayExec(sandbox *api.Sandbox, r *api.ExecAttach) error {
	needs := []string{"operator-shell"}
	if r.GetRoot() {
		needs = append(needs, "root")
	}
	for _, permit := range needs {
		if !slices.Contains(sandbox.GetProfile().GetPermit(), permit) {
			return status.Errorf(codes.PermissionDenied, "the profile of %s does not permit %s; make the sandbox from one that lists it under `permit`", sandbox.GetName(), permit)
		}
	}
	if r.GetResume() && sandbox.GetState() == wire.Paused {
		return status.Errorf(codes.Unavailable, "%s is paused", sandbox.GetName())
	}
	return checkRunning(sandbox)
}

func checkRunning(sandbox *api.Sandbox) error {
	switch {
	case sandbox.GetState() == wire.Paused:
		return status.Errorf(codes.FailedPrecondition, "%s is paused; `holdco sandbox resume %[1]s` lets it go on", sandbox.GetName())
	case sandbox.GetState() != wire.Running:
		return status.Errorf(codes.FailedPrecondition, "%s is %s, not running; see `holdco sandbox show %s`", sandbox.GetName(), sandbox.GetState(), sandbox.GetName())
	}
	return nil
}
