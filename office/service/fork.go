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
	"holdco/office/spec"
	"holdco/office/specfile"
	"holdco/policy"
	"holdco/server"
)

// inheritedRows returns the firm's own rows that a fork inherits. It lists the kinds to keep, and not the kinds to leave out, so that a newly
// added kind of row can't leak a credential to forks by accident.
func (f firm) inheritedRows() []*fsm.Row {
	return slices.DeleteFunc(f.view.Group(f.group()), func(row *fsm.Row) bool {
		switch row.Value.(type) {
		case *officerpc.Checkpoint, *officerpc.Inheritance:
			return false
		}
		return !office.Inherited(row.Value)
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

// ForkFirm starts a new firm from a checkpoint. The fork shares only blobs and rows with its parent that are never changed.
func (o officeAPI) ForkFirm(ctx context.Context, r *api.ForkFirmRequest) (*api.Firm, error) {
	moment, err := o.findMoment(ctx, r.GetName(), r.GetAt())
	if err != nil {
		return nil, err
	}
	past, err := o.openPast(ctx, moment.GetPast())
	if err != nil {
		return nil, err
	}
	amended, err := o.amendedSpec(ctx, past, r)
	if err != nil {
		return nil, err
	}
	for {
		taken, err := o.takenNames(ctx, o.newView())
		if err != nil {
			return nil, err
		}
		firmSpec := proto.CloneOf(amended)
		firmSpec.Name = cmp.Or(strings.ToLower(r.GetFork()), freeName(taken, past.name))
		if err := specfile.Check(firmSpec); err != nil {
			return nil, statusOf(err)
		}
		forked := &api.Name{} // This reply is stored in Raft's log, so it is only the name.
		var shown *api.Firm
		err = o.change(ctx, firmSpec.GetName(), forked, func(d *draft) error {
			// The parent must still exist, because the blobs of a deleted firm may have been collected.
			if parent, err := o.findFirm(ctx, d.view, past.name); err != nil {
				return err
			} else if !parent.isParentOf(moment) {
				return preconditionError("%s was deleted and started anew just now; fork it again", past.name)
			}
			moment.Rules = firm{d.view, past.name}.operatorRules(d.tx.Now)
			if err := o.foundFork(ctx, d, moment, firmSpec, r.GetSet(), nil); err != nil {
				return err
			}
			forked.Name, shown = d.name, o.showFirm(d.firm)
			return nil
		})
		switch {
		case status.Code(err) == codes.AlreadyExists && r.GetFork() == "": // Another fork has just taken the generated name.
		case err != nil || shown.GetName() == forked.GetName():
			return shown, err
		default: // The call was repeated, and had taken effect before.
			return o.GetFirm(ctx, forked)
		}
	}
}

// findMoment returns what is needed to fork a firm at one of its checkpoints.
func (s *service) findMoment(ctx context.Context, name, at string) (*officerpc.Moment, error) {
	view := s.newView()
	current, err := s.findFirm(ctx, view, name)
	if err != nil {
		return nil, err
	}
	f, err := s.openFirm(ctx, view, name)
	if err != nil {
		return nil, err
	}
	stored, checkpoint := office.FindCheckpoint(f, at)
	switch {
	case at == "":
		return nil, status.Errorf(codes.InvalidArgument, "say at which checkpoint, as with --at last; `holdco firm checkpoints %s` lists them", name)
	case stored == nil:
		return nil, status.Errorf(codes.NotFound, "%s has no checkpoint %s; `holdco firm checkpoints %[1]s` lists those that it has", name, yamlfile.Quote(at))
	}
	moment := &officerpc.Moment{Past: &officerpc.Past{Firm: name, Checkpoint: stored}, Checkpoint: checkpoint, FirmId: current.id(),
		FoundedAt: office.Founded(f), Rules: firm{view, name}.operatorRules(s.engine.Now())}
	if f.inheritance() == nil && server.Level(view) > 0 { // The checkpoint of a fork has its manifest, as part of its Inheritance.
		moment.Past.Manifest, err = s.engine.ArchiveRows(ctx, []*fsm.Row{f.pastManifest(name)})
	}
	return moment, err
}

// amendedSpec returns the spec of a fork, still under its parent's name. past is the parent as of the checkpoint.
func (s *service) amendedSpec(ctx context.Context, past firm, r *api.ForkFirmRequest) (*api.FirmSpec, error) {
	amended, err := specfile.Amend(spec.WithScoring(office.Spec(past), office.Scoring(past)), r)
	if err != nil {
		return nil, statusOf(err)
	}
	return amended, s.checkBlobs(ctx, r.GetScoring())
}

// foundFork drafts a new firm that starts from a moment. set lists how firmSpec differs from the parent's spec. run is nil unless the
// firm is a run of a sweep.
func (s *service) foundFork(ctx context.Context, d *draft, moment *officerpc.Moment, firmSpec *api.FirmSpec, set []string, run *api.RunTerms) error {
	past, err := s.openPast(ctx, moment.GetPast())
	if err != nil {
		return err
	}
	if err := s.enqueueNew(d, firmSpec); err != nil {
		return err
	}
	shares := server.Level(d.view) > 0 // A server of the first release can't read a row from a fork's past, so there every row is copied.
	if shares {
		d.sharePast(moment.GetPast(), past)
		d.tx.Put(d.name, d.group(), &officerpc.Inheritance{Past: moment.GetPast()})
	}
	for _, row := range past.inheritedRows() {
		if _, files := row.Value.(*officerpc.Checkpoint); files || !shares {
			d.tx.Put(d.name+strings.TrimPrefix(row.Key, past.name), d.group(), row.Value)
		}
	}
	d.inheritRules(past, moment)
	if err := d.apply(office.Fork{Spec: firmSpec, Checkpoint: moment.GetCheckpoint(), Set: set, ParentID: moment.GetFirmId()}); err != nil {
		return err
	}
	if run != nil {
		if err := d.apply(office.JoinSweep{Terms: run}); err != nil {
			return err
		}
	}
	if err := s.storeManifest(d, firmSpec, run, office.CanHavePullRequests(past)); err != nil || !shares {
		return err
	}
	d.keepOnlyChanges()
	return nil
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
	return inForce(server.SandboxRules(f.view, officerpc.SandboxName(f.name, "")), at)
}

func inForce(rules []*api.LayerRule, at time.Time) []*api.LayerRule {
	return slices.DeleteFunc(slices.Clone(rules), func(r *api.LayerRule) bool {
		end := r.GetRule().GetExpiresAt()
		return end != nil && !at.Before(end.AsTime())
	})
}

// inheritRules copies to a fork the rules that an operator added to its parent's sandboxes. past is the parent as of the
// moment's checkpoint.
func (d *draft) inheritRules(past firm, moment *officerpc.Moment) {
	then := moment.GetCheckpoint().GetTime().AsTime()
	rules := rulesForFork(past.operatorRules(then), inForce(moment.GetRules(), d.tx.Now), d.tx.Now.Sub(then))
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
