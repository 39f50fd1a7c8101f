package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
	"holdco/policy"
	"holdco/server"
)

// inheritedRows returns the rows that a fork inherits. It lists the kinds to keep, and not the kinds to leave out, so that a newly
// added kind of row can't leak a credential to forks by accident.
func (f firm) inheritedRows() []*fsm.Row {
	return slices.DeleteFunc(f.view.Group(f.group()), func(row *fsm.Row) bool {
		_, files := row.Value.(*officerpc.Checkpoint)
		return !files && !office.Inherited(row.Value)
	})
}

// storeDueCheckpoint takes a checkpoint of the firm if one is due. It stores the rows as they are in f's view.
func (s *service) storeDueCheckpoint(ctx context.Context, f firm) error {
	due := office.DueCheckpoint(f, s.engine.Now())
	if due == nil {
		return nil
	}
	// Read the rules through a copy of the view. The firm's loop wakes when any row read through f.view changes, and this reads
	// all rules.
	rules := server.SandboxRuleRows(f.view.Copy(), officerpc.SandboxName(f.name, ""))
	stored, err := s.engine.ArchiveRows(ctx, append(f.inheritedRows(), rules...))
	if err != nil {
		return err
	}
	return s.change(ctx, f.name, nil, func(d *draft) error {
		if d.live() == nil || !proto.Equal(office.Founded(d), office.Founded(f)) {
			return nil
		}
		return d.apply(office.CheckpointStored{Checkpoint: due, Archive: stored})
	})
}

func (o officeAPI) TakeCheckpoint(ctx context.Context, r *api.TakeCheckpointRequest) (*api.Checkpoint, error) {
	asked := &api.Checkpoint{} // Only its Step is set: the first step at which the checkpoint can be taken.
	err := o.change(ctx, r.GetName(), asked, func(d *draft) error {
		if _, err := o.findFirm(ctx, d.view, d.name); err != nil {
			return err
		} else if d.live() == nil {
			return preconditionError("the firm has ended; `holdco firm checkpoints %s` lists those that it took while it ran", d.name)
		}
		asked.Step = office.LastStep(d) + 1
		return d.apply(office.AskCheckpoint{Label: r.GetLabel()})
	})
	if err != nil {
		return nil, err
	}
	var taken *api.Checkpoint
	err = o.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
		f, err := o.openFirm(ctx, view, r.GetName())
		if err != nil {
			return false, err
		}
		taken = lists.Find(office.Checkpoints(f), func(c *api.Checkpoint) bool { return c.GetStep() >= asked.GetStep() })
		if taken == nil && office.Ended(f) {
			err = status.Error(codes.FailedPrecondition, "the firm ended before its turns did, so no checkpoint was taken")
		}
		return taken != nil, err
	})
	return taken, err
}

func (o officeAPI) ListCheckpoints(ctx context.Context, r *api.Name) (*api.ListCheckpointsResponse, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.ListCheckpointsResponse {
		return &api.ListCheckpointsResponse{Checkpoints: office.Checkpoints(f)}
	})
}

func (o officeAPI) GetBundle(ctx context.Context, r *api.Name) (*api.Blob, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.Blob { return cmp.Or(office.Bundle(f), &api.Blob{}) })
}

// ForkFirm starts a new firm from a checkpoint. The fork shares only blobs with its parent, and no blob is ever changed.
func (o officeAPI) ForkFirm(ctx context.Context, r *api.ForkFirmRequest) (*api.Firm, error) {
	past, checkpoint, err := o.openCheckpoint(ctx, r.GetName(), r.GetAt())
	if err != nil {
		return nil, err
	}
	amended, err := specfile.Amend(office.Spec(past), r)
	if err != nil {
		return nil, statusOf(err)
	}
	reply := &api.Firm{}
	for {
		taken, err := o.takenNames(ctx, o.newView())
		if err != nil {
			return nil, err
		}
		spec := proto.CloneOf(amended)
		spec.Name = cmp.Or(strings.ToLower(r.GetFork()), freeName(taken, past.name))
		if err := specfile.Check(spec); err != nil {
			return nil, statusOf(err)
		}
		err = o.change(ctx, spec.GetName(), reply, func(d *draft) error {
			// The parent must still exist, because the blobs of a deleted firm may have been collected.
			if _, err := o.findFirm(ctx, d.view, past.name); err != nil {
				return err
			}
			if err := o.enqueueNew(d, spec); err != nil {
				return err
			}
			for _, row := range past.inheritedRows() {
				d.tx.Put(d.name+strings.TrimPrefix(row.Key, past.name), d.group(), row.Value)
			}
			d.inheritRules(past, checkpoint.GetTime().AsTime())
			if err := d.apply(office.Fork{Spec: spec, Checkpoint: checkpoint, Set: r.GetSet()}); err != nil {
				return err
			}
			proto.Merge(reply, o.showFirm(d.firm))
			return o.storeManifest(d, spec, nil)
		})
		if status.Code(err) != codes.AlreadyExists || r.GetFork() != "" { // Retry only if another fork has just taken the generated name.
			return reply, err
		}
	}
}

// openCheckpoint returns a firm as it was at one of its checkpoints.
func (s *service) openCheckpoint(ctx context.Context, name, at string) (firm, *api.Checkpoint, error) {
	f, err := s.openFirm(ctx, s.newView(), name)
	if err != nil {
		return f, nil, err
	}
	stored, checkpoint := office.FindCheckpoint(f, at)
	switch {
	case at == "":
		err = status.Errorf(codes.InvalidArgument, "say at which checkpoint, as with --at last; `holdco firm checkpoints %s` lists them", name)
	case stored == nil:
		err = status.Errorf(codes.NotFound, "%s has no checkpoint %s; `holdco firm checkpoints %[1]s` lists those that it has", name, yamlfile.Quote(at))
	default:
		f.view, err = s.engine.OpenArchive(ctx, stored)
	}
	return f, checkpoint, err
}

func freeName(taken func(string) bool, parent string) string {
	const room = 20 // the most bytes that are kept of the parent's name
	stem := strings.TrimRight(parent[:min(len(parent), room)], "-")
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s-fork-%d", stem, n); !taken(name) {
			return name
		}
	}
}

// operatorRules returns the rules that an operator has added to the firm's sandboxes and that are in force at a time, in the
// order that they are tried.
func (f firm) operatorRules(at time.Time) []*api.LayerRule {
	return slices.DeleteFunc(server.SandboxRules(f.view, officerpc.SandboxName(f.name, "")), func(r *api.LayerRule) bool {
		end := r.GetRule().GetExpiresAt()
		return end != nil && !at.Before(end.AsTime())
	})
}

// inheritRules copies to a fork the rules that an operator added to its parent's sandboxes. past is the parent as of the
// checkpoint, and then is the checkpoint's time.
func (d *draft) inheritRules(past firm, then time.Time) {
	rules := rulesForFork(past.operatorRules(then), firm{d.view, past.name}.operatorRules(d.tx.Now), d.tx.Now.Sub(then))
	for _, r := range rules {
		_, localName := officerpc.SplitName(r.GetTarget())
		r.Target = officerpc.SandboxName(d.name, localName)
	}
	server.CopySandboxRules(d.tx, rules)
}

// rulesForFork returns a fork's rules, given its parent's rules at the checkpoint (past) and now (present). The fork gets every denial
// in either list, but only the permissions that are in both. A past denial keeps the time that it had left at the checkpoint.
func rulesForFork(past, present []*api.LayerRule, elapsed time.Duration) []*api.LayerRule {
	var rules []*api.LayerRule
	for _, r := range present {
		if !allows(r) && !hasRule(past, r) {
			rules = append(rules, proto.CloneOf(r))
		}
	}
	for _, r := range past {
		if allows(r) && !hasRule(present, r) {
			continue
		}
		r = proto.CloneOf(r)
		if end := r.GetRule().GetExpiresAt(); end != nil && !allows(r) {
			r.Rule.ExpiresAt = timestamppb.New(end.AsTime().Add(elapsed))
			if !r.Rule.ExpiresAt.IsValid() { // The time is too late to be stored, so the denial never expires.
				r.Rule.ExpiresAt = nil
			}
		}
		rules = append(rules, r)
	}
	return rules
}

func allows(r *api.LayerRule) bool { return strings.EqualFold(r.GetRule().GetAction(), policy.Allow) }

func hasRule(rules []*api.LayerRule, wanted *api.LayerRule) bool {
	return slices.ContainsFunc(rules, func(r *api.LayerRule) bool { return r.GetRule().GetId() == wanted.GetRule().GetId() })
}
