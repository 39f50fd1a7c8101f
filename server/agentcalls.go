package server

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
)

// This file has the calls that a server makes to the agent of one running sandbox.

// usageTimeout is longer than the host's own timeout for asking its guest.
const usageTimeout = 8 * time.Second

func (e engine) GetUsage(ctx context.Context, r *api.Name) (*api.Usage, error) {
	info, host, err := e.findRunning(r.GetName())
	if err != nil {
		return nil, err
	}
	agent, err := e.agentOf(host)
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
