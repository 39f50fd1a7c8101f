package service

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

func (d foremanAPI) GetBrief(ctx context.Context, p *wire.Placement) (*officerpc.Brief, error) {
	v, err := activeCaller(ctx, d.engine.State().View(), p, officerpc.WorkerAttendant)
	if err != nil {
		return nil, err
	}
	brief, ok := office.Briefing(v, v.worker)
	if !ok {
		return nil, status.Errorf(codes.NotFound, "%s has no worker %s", v.name, v.worker)
	}
	model := brief.Model
	reply := &officerpc.Brief{Name: brief.Name, System: brief.System, Playbook: brief.Playbook, GitPassword: v.gitPassword(v.worker), Checkpoint: v.savedFiles(),
		Api: model.API, BaseUrl: model.BaseURL, Model: model.Name, KeyEnv: model.KeyEnv,
		Settings: brief.Settings, Handbook: brief.Handbook, FoundedAt: office.Founded(v), Origin: office.OriginOf(v)}
	reply.ClusterUrl = v.clusterURL()
	for _, tool := range brief.Tools {
		reply.Tools = append(reply.Tools, &officerpc.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	return reply, nil
}

// NextTurn holds a turn back until the worker's host has its present rules in force. Otherwise the mail
// that tells of a grant could arrive before the grant.
func (d foremanAPI) NextTurn(ctx context.Context, p *wire.Placement) (*officerpc.Turn, error) {
	for {
		var hosts []string
		err := d.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
			v, err := activeCaller(ctx, view, p, officerpc.WorkerAttendant)
			if err == nil {
				hosts = v.withClusterHost(v.sandbox.GetInfo().GetHost())
			}
			return err == nil && office.HasTurn(v, v.worker), err
		})
		if err != nil {
			return nil, err
		}
		reply := &officerpc.Turn{}
		err = d.changeAsCaller(ctx, p, officerpc.WorkerAttendant, reply, func(draft *draft, v callingSandbox) error {
			result, err := draft.applyWithResult(office.BeginTurn{Worker: v.worker})
			reply.Number, reply.Prompt, reply.Decided = result.Turn, result.Text, office.DecidedRequests(draft, v.worker)
			return err
		})
		if err == nil {
			if err = d.engine.Enforced(ctx, hosts); err == nil {
				reply.Brief, err = d.GetBrief(ctx, p) // only now, since it holds a password and the reply is kept in the log
			}
			return reply, err
		} else if !errors.Is(err, office.ErrNoTurn) {
			return nil, err
		}
	}
}

func (v callingSandbox) savedFiles() *officerpc.Checkpoint {
	return fsm.Get[*officerpc.Checkpoint](v.view, v.name+"/"+v.worker)
}

func (d *draft) setSavedFiles(worker string, saved *officerpc.Checkpoint) {
	d.tx.Put(d.name+"/"+worker, d.group(), saved)
}

func (d foremanAPI) Restored(ctx context.Context, r *officerpc.Restoration) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, d.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerAttendant, nil, func(draft *draft, v callingSandbox) error {
		saved := proto.CloneOf(v.savedFiles())
		if saved == nil || saved.GetToken() != r.GetToken() {
			return status.Error(codes.Aborted, "there is a newer checkpoint")
		}
		saved.Holder = r.GetSandbox().Key()
		draft.setSavedFiles(v.worker, saved)
		return nil
	})
}

// EndTurn commits a turn's checkpoint and the delivery of its mail together. So a worker that starts
// elsewhere either has both, or does the turn again.
func (d foremanAPI) EndTurn(ctx context.Context, r *officerpc.TurnEnd) (*emptypb.Empty, error) {
	if layers := r.GetCheckpoint().GetLayers(); len(layers) > 0 {
		if err := d.checkBlob(ctx, layers[len(layers)-1]); err != nil {
			return nil, err
		}
	}
	reply := &emptypb.Empty{}
	return reply, d.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerAttendant, reply, func(draft *draft, v callingSandbox) error {
		if err := v.checkEarlierLayers(r.GetCheckpoint()); err != nil {
			return err
		}
		if r.GetCheckpoint() != nil {
			draft.setSavedFiles(v.worker, r.GetCheckpoint())
		}
		return draft.applyAndPauseSweep(office.EndTurn{Worker: v.worker, Turn: r.GetNumber(), Failure: r.GetFailure(), Unsaved: r.GetUnsaved(),
			CutOff: r.GetCutOff(), NoRequests: r.GetNoRequests(), SelfInflicted: r.GetSelfInflicted()})
	})
}

func (d foremanAPI) AskNet(ctx context.Context, r *officerpc.Question) (*officerpc.Answer, error) {
	reply := &officerpc.Answer{}
	return reply, d.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerAttendant, reply, func(draft *draft, v callingSandbox) error {
		result, err := draft.applyWithResult(office.ConnectionBlocked{Worker: v.worker, Host: r.GetHost(), Port: int(r.GetPort())})
		reply.Text = result.Text
		return err
	})
}

// CallTool returns once what the call did to anyone's rules is in force.
func (d foremanAPI) CallTool(ctx context.Context, r *officerpc.ToolCall) (*officerpc.ToolReply, error) {
	reply := &officerpc.ToolReply{}
	call := func(v callingSandbox, apply func(office.Command) (office.Result, error)) error {
		result, err := apply(office.CallTool{Worker: v.worker, Tool: r.GetTool(), Args: r.GetArgs(), Upload: r.GetUpload()})
		if refusal, ok := errors.AsType[*office.Refusal](err); ok {
			reply.Text, reply.Refused = refusal.Text, true
			return nil
		}
		reply.Text, reply.ReadAs = result.Text, result.ReadAs
		if result.Download != nil {
			reply.Download, reply.Path = result.Download.Blob, result.Download.Path
		}
		return err
	}
	if r.GetTrial() {
		v, err := activeCaller(ctx, d.engine.State().View(), r.GetSandbox(), officerpc.WorkerAttendant)
		if err != nil {
			return nil, err
		}
		var result office.Result
		err = call(v, func(c office.Command) (_ office.Result, err error) {
			result, err = office.Apply(v, c, d.engine.Now())
			return result, err
		})
		if err != nil || !reply.GetRefused() || len(result.Changes) == 0 {
			return reply, err
		}
		r.Upload = nil // A refusal that the rules take note of is made again in earnest.
	}
	if err := d.checkBlob(ctx, r.GetUpload()); err != nil {
		return nil, err
	}
	err := d.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerAttendant, reply, func(draft *draft, v callingSandbox) error { return call(v, draft.applyWithResult) })
	if err != nil {
		return nil, err
	}
	name, _ := officerpc.SplitName(r.GetSandbox().GetName())
	return reply, d.awaitEnforced(ctx, name)
}

func (d foremanAPI) GetProduct(ctx context.Context, p *wire.Placement) (*officerpc.Product, error) {
	v, err := activeCaller(ctx, d.engine.State().View(), p, officerpc.WorkerAttendant)
	if err != nil {
		return nil, err
	}
	return &officerpc.Product{Company: office.View(v).GetCompany(), Site: office.Site(v).Blob}, nil
}
