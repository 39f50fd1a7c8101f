package server

import (
	"context"
	"net"

	"google.golang.org/grpc/codes"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/tunnel"
	"holdco/internal/wire"
)

// DialService connects to a service of a sandbox's attendant, through a tunnel to its host. Any server may.
func (s *Server) DialService(ctx context.Context, name, service string) (net.Conn, error) {
	view := s.state.View()
	sandbox, err := findSandbox(view, name)
	if err != nil {
		return nil, err
	}
	info := sandbox.GetInfo()
	if err := checkRunning(info); err != nil {
		return nil, err
	}
	address := fsm.Get[*api.Host](view, info.GetHost()).GetAddress()
	conn, err := tunnel.Open(ctx, s.identity.ClientTLS(pki.Peer{Role: pki.Agent, Name: info.GetHost()}, pki.Tunnel), address,
		&wire.Tunnel{From: wire.PlacementOf(info), Route: service})
	if err != nil {
		return nil, hostNotAnswering(codes.FailedPrecondition, info, err)
	}
	return conn, nil
}
