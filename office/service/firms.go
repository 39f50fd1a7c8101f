package service

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// summary returns the firm as users see it, without the fields that showFirm adds.
func (f firm) summary() *api.Firm {
	if archive := f.head().GetArchive(); archive != nil {
		view := proto.CloneOf(archive.GetFirm())
		view.TokensCached = lists.Sum(view.GetWorkers(), (*api.Worker).GetTokensCached) // The first release stored this count only for each worker.
		return view
	}
	return office.View(f)
}

func (s *service) showFirm(f firm) *api.Firm {
	view := f.summary()
	view.Id, view.SiteUrl = f.id(), s.siteURLOf(view)
	if f.mayRunOnOlderNodes() {
		view.Ceiling = nil
	}
	for _, w := range view.Workers {
		w.Sandbox = officerpc.SandboxName(f.name, w.GetId())
	}
	return view
}

// findFirm returns the named firm, or a NotFound error. Of an archived firm only the head can be read; use openFirm for the rest.
func (s *service) findFirm(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f, err := s.locateFirm(ctx, view, name)
	if err != nil {
		return f, err
	}
	return f, f.checkExists()
}

func (o officeAPI) GetFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	f, err := o.findFirm(ctx, o.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	return o.showFirm(f), nil
}

func (o officeAPI) ListFirms(ctx context.Context, _ *emptypb.Empty) (*api.ListFirmsResponse, error) {
	own := server.OwnFirm(ctx)
	visible := func(name string) bool { return own == "" || name == own }
	view, err := o.withPackedHeads(ctx, o.newView(), visible)
	if err != nil {
		return nil, err
	}
	reply := &api.ListFirmsResponse{}
	for _, f := range firmsWith(view, &officerpc.Head{}) {
		if visible(f.name) {
			reply.Firms = append(reply.Firms, o.showFirm(f))
		}
	}
	return reply, nil
}

func (o officeAPI) ListMail(ctx context.Context, r *api.Name) (*api.ListMailResponse, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.ListMailResponse { return &api.ListMailResponse{Mail: office.Mail(f)} })
}

func (o officeAPI) ListDrive(ctx context.Context, r *api.Name) (*api.ListDriveResponse, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.ListDriveResponse { return &api.ListDriveResponse{Files: office.Drive(f)} })
}

func (o officeAPI) ListTasks(ctx context.Context, r *api.Name) (*api.ListTasksResponse, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.ListTasksResponse { return &api.ListTasksResponse{Tasks: office.Tasks(f)} })
}

func (o officeAPI) ListRequests(ctx context.Context, r *api.Name) (*api.ListRequestsResponse, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.ListRequestsResponse { return &api.ListRequestsResponse{Requests: office.Requests(f)} })
}

func (o officeAPI) ListSteps(r *api.ListStepsRequest, stream grpc.ServerStreamingServer[api.Step]) error {
	ctx, after := stream.Context(), r.GetAfter()
	return o.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
		f, err := o.openFirm(ctx, view, r.GetName())
		if err != nil {
			return false, err
		}
		for _, step := range office.Steps(f, after) {
			if err := stream.Send(step); err != nil {
				return false, err
			}
			after = step.GetSeq()
		}
		return !r.GetFollow() || office.Finished(f), nil
	})
}

// CancelFirm ends a firm, and returns once the hosts have cut off all of its workers' access.
func (o officeAPI) CancelFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	err := o.change(ctx, r.GetName(), nil, func(d *draft) error {
		if _, err := o.findFirm(ctx, d.view, d.name); err != nil || d.live() == nil {
			return err
		}
		return d.apply(office.Cancel{})
	})
	if err == nil {
		err = o.awaitEnforced(ctx, r.GetName())
	}
	if err != nil {
		return nil, err
	}
	return o.GetFirm(ctx, r)
}

// awaitEnforced returns once the hosts of a firm's sandboxes enforce every rule that has been committed.
func (s *service) awaitEnforced(ctx context.Context, name string) error {
	var hosts []string
	for _, sandbox := range (firm{s.newView(), name}).sandboxes() {
		if host := sandbox.GetInfo().GetHost(); host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return s.engine.Enforced(ctx, hosts)
}

func (f firm) isNamed(name string) bool { return name == f.name }

// DeleteFirm deletes a firm, revokes its tokens, and returns once its sandboxes are gone. Its events stay in the record.
func (o officeAPI) DeleteFirm(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	err := o.change(ctx, r.GetName(), reply, func(d *draft) error {
		if err := d.checkExists(); err != nil {
			return err
		}
		if sweep := d.summary().GetSweep(); sweep != "" { // Refuse, since deleting one run would silently change its sweep's results.
			return preconditionError("%s is a run of the sweep %s, which keeps every attempt; `holdco sweep rm %[2]s` deletes them all", d.name, sweep)
		}
		deleteRows(d.tx, d.view.Group(d.group()))
		server.RevokeFirmTokens(d.tx, d.isNamed)
		deleteOperatorRules(d.tx, d.isNamed)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, o.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
		f := firm{view, r.GetName()}
		return len(f.sandboxes()) == 0 || f.head() != nil, nil
	})
}

func (o officeAPI) ListInbox(ctx context.Context, r *api.Name) (*api.ListInboxResponse, error) {
	f, err := o.findFirm(ctx, o.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	return &api.ListInboxResponse{Items: office.Inbox(f)}, nil
}

func (o officeAPI) Decide(ctx context.Context, r *api.Ruling) (*api.Receipt, error) {
	return o.applyBoardCommand(ctx, r.GetName(), office.Decide{Ruling: r})
}

func (o officeAPI) SendMail(ctx context.Context, r *api.SendMailRequest) (*api.Receipt, error) {
	return o.applyBoardCommand(ctx, r.GetName(), office.BoardMail{SendMailRequest: r})
}

func (o officeAPI) Assign(ctx context.Context, r *api.AssignRequest) (*api.Receipt, error) {
	return o.applyBoardCommand(ctx, r.GetName(), office.Assign{AssignRequest: r})
}

func (o officeAPI) Dismiss(ctx context.Context, r *api.DismissRequest) (*api.Receipt, error) {
	return o.applyBoardCommand(ctx, r.GetName(), office.Dismiss{DismissRequest: r})
}

func (o officeAPI) Revoke(ctx context.Context, r *api.RevokeRequest) (*api.Receipt, error) {
	return o.applyBoardCommand(ctx, r.GetName(), office.Revoke{RevokeRequest: r})
}

func (o officeAPI) Label(ctx context.Context, r *api.LabelRequest) (*api.Receipt, error) {
	return o.applyBoardCommand(ctx, r.GetName(), office.Label{LabelRequest: r})
}

func (o officeAPI) PauseFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	if _, err := o.applyBoardCommand(ctx, r.GetName(), office.Pause{}); err != nil {
		return nil, err
	}
	return o.GetFirm(ctx, r)
}

func (o officeAPI) ResumeFirm(ctx context.Context, r *api.Name) (*api.Firm, error) {
	f, err := o.findFirm(ctx, o.newView(), r.GetName())
	if err != nil {
		return nil, err
	}
	if missing := f.missingSecret(o.engine.Now()); missing != "" {
		return nil, preconditionError("%s can't go on: %s", f.name, missing)
	}
	if _, err := o.applyBoardCommand(ctx, r.GetName(), office.Resume{}); err != nil {
		return nil, err
	}
	return o.GetFirm(ctx, r)
}

// applyBoardCommand applies a command from The Board exactly once, and returns when the hosts enforce any rules that it changed. An
// archived firm is unarchived for the command, and archived again unless the command restarts it.
func (s *service) applyBoardCommand(ctx context.Context, name string, command office.Command) (*api.Receipt, error) {
	reply := &api.Receipt{}
	err := s.change(ctx, name, reply, func(d *draft) error {
		if err := s.unarchiveFirm(ctx, d); err != nil {
			return err
		}
		ended := office.Ended(d.firm)
		result, err := d.applyWithResult(command)
		reply.Text = result.Text
		if err != nil || !ended || office.Ended(d.firm) {
			return err
		}
		return s.enqueue(d, office.Spec(d.firm), d.id())
	})
	if err != nil {
		return nil, err
	}
	return reply, s.awaitEnforced(ctx, name)
}
