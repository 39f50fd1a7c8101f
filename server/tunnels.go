package server

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

func (n nodes) Locate(ctx context.Context, t *wire.Tunnel) (*wire.Destination, error) {
	return resolveRoute(n.state.View(), t, callOf(ctx).peer.Name)
}

func (n nodes) Admit(ctx context.Context, r *wire.AdmitRequest) (*wire.Destination, error) {
	view := n.state.View()
	if err := checkBan(view, r.GetFromKey()); err != nil {
		return nil, err
	}
	to, err := resolveRoute(view, r.GetTunnel(), r.GetFromHost())
	if err == nil && to.GetHost() != callOf(ctx).peer.Name {
		return nil, status.Errorf(codes.FailedPrecondition, "%s is not on this host", r.GetTunnel().GetRoute())
	}
	return to, err
}

// resolveRoute returns where one of a sandbox's routes leads. The hosts at both ends of a tunnel ask the leader for this, so a
// host can open tunnels only for its own sandboxes, and only along their routes.
func resolveRoute(view *fsm.View, t *wire.Tunnel, fromHost string) (*wire.Destination, error) {
	from, err := heldBy(view, t.GetFrom(), fromHost)
	if err != nil {
		return nil, err
	}
	for _, route := range wire.AllRoutes(from.GetWiring()) {
		to := fsm.Get[*wire.Sandbox](view, route.GetSandbox()).GetInfo()
		if route.GetName() == t.GetRoute() && live(from.GetInfo()) && live(to) {
			return &wire.Destination{Host: to.GetHost(), Address: fsm.Get[*api.Host](view, to.GetHost()).GetAddress(),
				Sandbox: wire.PlacementOf(to), Service: route.GetService()}, nil
		}
	}
	return nil, status.Errorf(codes.FailedPrecondition, "nothing is running at %.200q", t.GetRoute())
}
