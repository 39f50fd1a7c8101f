package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// visitor is the sandbox that a host calls for. Who it is follows from the sandbox's row, and so from
// the link that the request came to the host on.
type visitor struct {
	firm
	// place is a worker's id, or office.GitPlace.
	place   string
	sandbox *wire.Sandbox
}

// identify checks that the calling host holds the sandbox, and that it is one of this attendant's.
func identify(ctx context.Context, view *fsm.View, p *wire.Placement, attendant string) (visitor, error) {
	sandbox, err := server.Held(ctx, view, p)
	if err != nil {
		return visitor{}, err
	}
	if sandbox.GetWiring().GetAttendant() != attendant {
		return visitor{}, status.Errorf(codes.PermissionDenied, "%s is no %s sandbox", p.GetName(), attendant)
	}
	name, place := officerpc.SplitName(p.GetName())
	return visitor{firm{view, name}, place, sandbox}, nil
}

// receive is identify for a sandbox that must still be in service. One that is being deleted may be left
// from an earlier firm of the same name.
func receive(ctx context.Context, view *fsm.View, p *wire.Placement, attendant string) (visitor, error) {
	v, err := identify(ctx, view, p, attendant)
	switch state := v.sandbox.GetInfo().GetState(); state {
	case wire.Deleting:
		err = status.Error(codes.FailedPrecondition, "the firm has ended, or this worker has left it")
	case wire.Moving, wire.Failed:
		err = status.Error(codes.FailedPrecondition, "this sandbox is "+state)
	}
	return v, err
}

// serve is change on behalf of a sandbox.
func (d frontDesk) serve(ctx context.Context, p *wire.Placement, attendant string, reply proto.Message, write func(*draft, visitor) error) error {
	name, _ := officerpc.SplitName(p.GetName())
	return d.change(ctx, name, reply, func(draft *draft) error {
		v, err := receive(ctx, draft.view, p, attendant)
		if err != nil {
			return err
		}
		return write(draft, v)
	})
}

// checkBlob checks that the servers have a blob, unless it is nil.
func (d frontDesk) checkBlob(ctx context.Context, blob *api.Blob) error {
	if blob == nil {
		return nil
	}
	return d.engine.CheckBlob(ctx, blob)
}
