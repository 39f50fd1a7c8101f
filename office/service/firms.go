package service

import (
	"cmp"
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// summary is the firm as users see it, but for its site's URL.
func (f firm) summary() *api.Firm {
	if archive := f.head().GetArchive(); archive != nil {
		view := proto.CloneOf(archive.GetFirm())
		view.TokensCached = 0 // The first release stored only the workers' own counts.
		for _, w := range view.GetWorkers() {
			view.TokensCached += w.GetTokensCached()
		}
		return view
	}
	return office.View(f)
}

func (s *service) show(f firm) *api.Firm {
	view := f.summary()
	view.Id, view.SiteUrl = f.id(), s.siteURL(f.name)
	if f.meetsOlderNodes() {
		view.Ceiling = nil
	}
	for _, w := range view.Workers {
		w.Sandbox = officerpc.SandboxName(f.name, w.GetId())
	}
	return view
}

// find returns a firm, or NotFound.
func (s *service) find(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f, err := s.locate(ctx, view, name)
	return f, cmp.Or(err, f.check())
}

func (b board) GetFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	f, err := b.find(ctx, b.engine.State().View(), r.GetName())
	if err != nil {
		return nil, err
	}
	return b.show(f), nil
}

func (b board) ListFirms(ctx context.Context, _ *emptypb.Empty) (*api.ListFirmsResponse, error) {
	own := server.OwnFirm(ctx)
	visible := func(name string) bool { return own == "" || name == own }
	view, err := b.withFiled(ctx, b.engine.State().View(), visible)
	if err != nil {
		return nil, err
	}
	reply := &api.ListFirmsResponse{}
	for _, f := range firmsWith(view, &officerpc.Head{}) {
		if visible(f.name) {
			reply.Firms = append(reply.Firms, b.show(f))
		}
	}
	return reply, nil
}

func (b board) ListMail(ctx context.Context, r *api.Name) (*api.ListMailResponse, error) {
	f, err := b.open(ctx, b.engine.State().View(), r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListMailResponse{Mail: office.Mail(f)}, nil
}

func (b board) ListDrive(ctx context.Context, r *api.Name) (*api.ListDriveResponse, error) {
	f, err := b.open(ctx, b.engine.State().View(), r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListDriveResponse{Files: office.Drive(f)}, nil
}

func (b board) ListTasks(ctx context.Context, r *api.Name) (*api.ListTasksResponse, error) {
	f, err := b.open(ctx, b.engine.State().View(), r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListTasksResponse{Tasks: office.Tasks(f)}, nil
}

func (b board) ListRequests(ctx context.Context, r *api.Name) (*api.ListRequestsResponse, error) {
	f, err := b.open(ctx, b.engine.State().View(), r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListRequestsResponse{Requests: office.Requests(f)}, nil
}

func (b board) ListSteps(r *api.ListStepsRequest, stream grpc.ServerStreamingServer[api.Step]) error {
	ctx, after := stream.Context(), r.GetAfter()
	return b.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
		f, err := b.open(ctx, view, r.GetName())
		if err != nil {
			return false, err
		}
		for _, step := range office.Steps(f, after) {
			if err := stream.Send(step); err != nil {
				return false, err
			}
			after = step.GetSeq()
		}
		return !r.GetFollow() || office.Ended(f), nil
	})
}

// CancelFirm returns once no worker of the firm can reach anything.
func (b board) CancelFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	err := b.change(ctx, r.GetName(), nil, func(d *draft) error {
		if _, err := b.find(ctx, d.view, d.name); err != nil || d.live() == nil {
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

func (f firm) isNamed(name string) bool { return name == f.name }

// DeleteFirm returns once the firm's sandboxes are gone. Its tokens end with it, and its events stay in the record.
func (b board) DeleteFirm(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	err := b.change(ctx, r.GetName(), reply, func(d *draft) error {
		err := cmp.Or(d.check(), d.checkAlone())
		for _, row := range d.view.Group(d.group()) {
			d.tx.Delete(row.Key, row.Value)
		}
		server.RevokeFirmTokens(d.tx, d.isNamed)
		deleteOperatorRules(d.tx, d.isNamed)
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
