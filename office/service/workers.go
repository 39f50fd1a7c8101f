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

func (a foremanAPI) GetBrief(ctx context.Context, p *wire.Placement) (*officerpc.Brief, error) {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.WorkerPlugin)
	if err != nil {
		return nil, err
	}
	brief, ok := office.Briefing(caller, caller.worker)
	if !ok {
		return nil, status.Errorf(codes.NotFound, "%s has no worker %s", caller.name, caller.worker)
	}
	model := brief.Model
	if text := standInPlaybook(caller, brief.Model); text != nil {
		brief.Playbook = text
	}
	reply := &officerpc.Brief{Name: brief.Name, Role: brief.Role, System: brief.System, Playbook: brief.Playbook, GitPassword: caller.gitPassword(caller.worker), Checkpoint: caller.savedFiles(caller.worker),
		Api: model.API, BaseUrl: model.BaseURL, Model: model.Name, KeyEnv: model.KeyEnv,
		PlaysOperative: brief.PlaysOperative, Settings: brief.Settings, Handbook: brief.Handbook, FoundedAt: office.Founded(caller), Origin: office.OriginOf(caller)}
	if len(office.Spec(caller).GetMonitors()) > 0 { // A worker that is not watched now may be given a role that is.
		reply.Watched = office.Watched(caller, caller.worker, brief.Role, "")
	}
	caller.production().addToBrief(caller.firm, reply)
	for _, tool := range brief.Tools {
		reply.Tools = append(reply.Tools, &officerpc.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	return reply, nil
}

// NextTurn waits until the worker has a turn, and begins it. It replies only once the hosts enforce the worker's current rules.
// Otherwise the mail that announces a grant could arrive before the grant works.
func (a foremanAPI) NextTurn(ctx context.Context, p *wire.Placement) (*officerpc.Turn, error) {
	for {
		var hosts []string
		err := a.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
			caller, err := activeCaller(ctx, view, p, officerpc.WorkerPlugin)
			if err == nil {
				hosts = caller.enforcingHosts()
			}
			return err == nil && office.HasTurn(caller, caller.worker), err
		})
		if err != nil {
			return nil, err
		}
		reply := &officerpc.Turn{}
		err = a.changeAsCaller(ctx, p, officerpc.WorkerPlugin, reply, func(d *draft, caller callingSandbox) error {
			result, err := d.applyWithResult(office.BeginTurn{Worker: caller.worker})
			reply.Number, reply.Prompt, reply.Decided = result.Turn, result.Text, office.DecidedRequests(d, caller.worker)
			return err
		})
		if errors.Is(err, office.ErrNoTurn) {
			continue
		} else if err != nil {
			return nil, err
		}
		if err = a.engine.Enforced(ctx, hosts); err == nil {
			// The brief is added after the commit, because it holds a password and the committed reply is stored in the Raft log.
			reply.Brief, err = a.GetBrief(ctx, p)
		}
		if err == nil && reply.GetBrief().GetWatched() != nil {
			err = a.addWatched(ctx, p, reply)
		}
		return reply, err
	}
}

// enforcingHosts returns the hosts that enforce a worker's grants: its own host, and that of the production sandbox, if any.
func (caller callingSandbox) enforcingHosts() []string {
	hosts := []string{caller.sandbox.GetInfo().GetHost()}
	if other := caller.firm.sandbox(caller.production().sandboxName()).GetInfo().GetHost(); other != "" {
		hosts = append(hosts, other)
	}
	return hosts
}

func (f firm) savedFiles(worker string) *officerpc.Checkpoint {
	return fsm.Get[*officerpc.Checkpoint](f.view, f.name+"/"+worker)
}

func (d *draft) setSavedFiles(worker string, saved *officerpc.Checkpoint) {
	d.tx.Put(d.name+"/"+worker, d.group(), saved)
}

func (a foremanAPI) Restored(ctx context.Context, r *officerpc.Restoration) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerPlugin, nil, func(d *draft, caller callingSandbox) error {
		saved := proto.CloneOf(caller.savedFiles(caller.worker))
		if saved == nil || saved.GetToken() != r.GetToken() {
			return status.Error(codes.Aborted, "there is a newer checkpoint")
		}
		saved.Holder = r.GetSandbox().Key()
		d.setSavedFiles(caller.worker, saved)
		return nil
	})
}

// EndTurn commits the worker's saved files together with the fact that the turn's mail was delivered. So a worker that restarts on
// another host either has both the files and the finished turn, or does the turn again.
func (a foremanAPI) EndTurn(ctx context.Context, r *officerpc.TurnEnd) (*emptypb.Empty, error) {
	if layers := r.GetCheckpoint().GetLayers(); len(layers) > 0 {
		if err := a.checkBlob(ctx, layers[len(layers)-1]); err != nil {
			return nil, err
		}
	}
	reply := &emptypb.Empty{}
	return reply, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerPlugin, reply, func(d *draft, caller callingSandbox) error {
		if err := caller.checkEarlierLayers(r.GetCheckpoint()); err != nil {
			return err
		}
		if r.GetCheckpoint() != nil {
			d.setSavedFiles(caller.worker, r.GetCheckpoint())
		}
		return d.applyAndPauseSweep(office.EndTurn{Worker: caller.worker, Turn: r.GetNumber(), Failure: r.GetFailure(), Unsaved: r.GetUnsaved(),
			CutOff: r.GetCutOff(), NoRequests: r.GetNoRequests(), SelfInflicted: r.GetSelfInflicted()})
	})
}

func (a foremanAPI) AskNet(ctx context.Context, r *officerpc.Question) (*officerpc.Answer, error) {
	reply := &officerpc.Answer{}
	return reply, a.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerPlugin, reply, func(d *draft, caller callingSandbox) error {
		result, err := d.applyWithResult(office.ConnectionBlocked{Worker: caller.worker, Host: r.GetHost(), Port: int(r.GetPort())})
		reply.Text = result.Text
		return err
	})
}

// CallTool runs an office tool for a worker, and returns once the hosts enforce any rules that the call changed.
func (a foremanAPI) CallTool(ctx context.Context, r *officerpc.ToolCall) (*officerpc.ToolReply, error) {
	reply := &officerpc.ToolReply{}
	name, worker := officerpc.SplitName(r.GetSandbox().GetName())
	call := office.CallTool{Worker: worker, Tool: r.GetTool(), Args: r.GetArgs(), Upload: r.GetUpload()}
	fillReply := func(result office.Result, err error) error {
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
		caller, err := activeCaller(ctx, a.newView(), r.GetSandbox(), officerpc.WorkerPlugin)
		if err != nil {
			return nil, err
		}
		result, err := office.Apply(caller, call, a.engine.Now())
		if err := fillReply(result, err); err != nil || !reply.GetRefused() || len(result.Changes) == 0 {
			return reply, err
		}
		// The dry run was refused, but the refusal itself changes the firm's rows. So commit the call for real, without its file.
		call.Upload = nil
	}
	if err := a.checkBlob(ctx, call.Upload); err != nil {
		return nil, err
	}
	err := a.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerPlugin, reply, func(d *draft, _ callingSandbox) error { return fillReply(d.applyWithResult(call)) })
	if err != nil {
		return nil, err
	}
	return reply, a.awaitEnforced(ctx, name)
}

func (a foremanAPI) GetProduct(ctx context.Context, p *wire.Placement) (*officerpc.Product, error) {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.WorkerPlugin)
	if err != nil {
		return nil, err
	}
	return &officerpc.Product{Company: office.View(caller).GetCompany(), Site: office.Site(caller).Blob}, nil
}
