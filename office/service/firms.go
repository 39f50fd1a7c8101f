package service

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/desk"
)

func (s *service) show(f firm) *api.Firm {
	view := office.View(f)
	view.SiteUrl = s.siteURL(f.name)
	return view
}

func (s *service) find(name string) (firm, error) {
	f := firm{s.engine.State().View(), name}
	return f, f.check()
}

func (b board) GetFirm(_ context.Context, r *api.Name) (*api.Firm, error) {
	f, err := b.find(r.GetName())
	if err != nil {
		return nil, err
	}
	return b.show(f), nil
}

func (b board) ListFirms(context.Context, *emptypb.Empty) (*api.ListFirmsResponse, error) {
	reply := &api.ListFirmsResponse{}
	for _, f := range firmsWith(b.engine.State().View(), &desk.Head{}) {
		reply.Firms = append(reply.Firms, b.show(f))
	}
	return reply, nil
}

func (b board) ListMail(_ context.Context, r *api.Name) (*api.ListMailResponse, error) {
	f, err := b.find(r.GetName())
	return &api.ListMailResponse{Mail: office.Mail(f)}, err
}

func (b board) ListDrive(_ context.Context, r *api.Name) (*api.ListDriveResponse, error) {
	f, err := b.find(r.GetName())
	return &api.ListDriveResponse{Files: office.Drive(f)}, err
}

func (b board) ListSteps(r *api.ListStepsRequest, stream grpc.ServerStreamingServer[api.Step]) error {
	after := r.GetAfter()
	return b.engine.State().Until(stream.Context(), func(view *fsm.View) (bool, error) {
		f := firm{view, r.GetName()}
		if err := f.check(); err != nil {
			return false, err
		}
		for _, step := range office.Steps(f, after) {
			if err := stream.Send(step); err != nil {
				return false, err
			}
			after = step.GetSeq()
		}
		return !r.GetFollow() || !f.live(), nil
	})
}

// live reports whether the firm has yet to end.
func (f firm) live() bool { return fsm.Get[*desk.Live](f.view, f.name) != nil }

// CancelFirm returns once no worker of the firm can reach anything.
func (b board) CancelFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	err := b.change(ctx, r.GetName(), nil, func(d *draft) error {
		if err := d.check(); err != nil {
			return err
		}
		_, err := d.apply(office.Cancel{})
		return err
	})
	if err == nil {
		err = b.enforced(ctx, r.GetName())
	}
	if err != nil {
		return nil, err
	}
	return b.GetFirm(ctx, r)
}

// enforced returns once the hosts of a firm's sandboxes hold them to all that is committed.
func (s *service) enforced(ctx context.Context, name string) error {
	return s.engine.Enforced(ctx, firm{s.engine.State().View(), name}.hosts())
}

// DeleteFirm returns once the firm's sandboxes are gone. Its events stay in the record.
func (b board) DeleteFirm(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	err := b.change(ctx, r.GetName(), reply, func(d *draft) error {
		err := d.check()
		for _, row := range d.view.Group(d.group()) {
			d.tx.Delete(row.Key, row.Value)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply, b.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
		f := firm{view, r.GetName()}
		return len(f.sandboxes()) == 0 || f.head() != nil, nil
	})
}
