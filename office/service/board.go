package service

import (
	"context"

	"holdco/api"
	"holdco/office"
)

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

// applyBoardCommand applies a command from The Board (the firm's users) once, and returns when the hosts enforce any rules that
// it changed. An archived firm is unarchived for the command, and archived again unless the command restarts it.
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
