package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/names"
	"holdco/internal/wire"
	"holdco/internal/yamlfile"
	"holdco/policy"
)

// This file serves the calls that add, list and delete operators' rules.

func checkLayerRule(r *api.LayerRule) error {
	if err := yamlfile.OneOf("layer", r.GetLayer(), ruleLayers...); err != nil {
		return err
	}
	if err := policy.CheckRule(r.GetRule()); err != nil {
		return err
	}
	switch layer := r.GetLayer(); {
	case r.GetRule().GetFs() != "" && layer == sandboxLayer:
		return errors.New("a sandbox gets its file rules when it starts; put this one in its profile, and create it again")
	case r.GetRule().GetFs() != "" && r.GetRule().GetExpiresAt() != nil:
		return errors.New("a sandbox keeps its file rules for all its life, so this one can't expire; leave out the time")
	case layer == roleLayer:
		return names.Check("role", r.GetTarget())
	case layer != sandboxLayer && r.GetTarget() != "":
		return errors.New("the " + layer + " layer covers every sandbox; leave out the target")
	}
	return nil
}

func (e engine) AddRule(ctx context.Context, r *api.LayerRule) (*api.LayerRule, error) {
	if err := checkLayerRule(r); err != nil {
		return nil, invalid(err)
	}
	reply := &api.LayerRule{}
	return reply, e.changeRule(ctx, reply, func(tx *fsm.Tx) error {
		if r.GetLayer() == sandboxLayer {
			if _, err := findSandbox(tx.View, r.GetTarget()); err != nil {
				return err
			}
		}
		if expired(r, tx.Now) {
			return status.Errorf(codes.InvalidArgument, "the rule would have expired already, since it is %s on the servers; give a later time, or none", tx.Now.UTC().Format(time.RFC3339))
		}
		if err := checkEnforceable(tx.View, r); err != nil {
			return err
		}
		group := ruleGroup(r.GetLayer(), r.GetTarget())
		for _, old := range fsm.Values[*api.LayerRule](tx.Group(group)) {
			if expired(old, tx.Now) {
				deleteRule(tx, old)
			}
		}
		if len(tx.Group(group)) >= maxLayerRules {
			return status.Errorf(codes.ResourceExhausted, "this layer has its limit of %d rules; remove some with `holdco rule rm`", maxLayerRules)
		}
		if err := policy.CheckRoom(rulesIn(tx.View, r.GetLayer(), r.GetTarget()), r.GetRule()); err != nil {
			return status.Errorf(codes.ResourceExhausted, "in this layer, %v", err)
		}
		proto.Merge(reply, r)
		reply.Rule = policy.Tidy(reply.Rule)
		reply.Rule.Id, reply.Rule.From = newRuleID(), ""
		putRule(tx, proto.CloneOf(reply))
		return nil
	})
}

func (e engine) ListRules(context.Context, *emptypb.Empty) (*api.ListRulesResponse, error) {
	return &api.ListRulesResponse{Rules: Rules(e.state.View(), e.Now())}, nil
}

func (e engine) DeleteRule(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	removed := &api.LayerRule{}
	return &emptypb.Empty{}, e.changeRule(ctx, removed, func(tx *fsm.Tx) error {
		rule := fsm.Get[*api.LayerRule](tx.View, r.GetName())
		if rule == nil {
			return status.Errorf(codes.NotFound, "there is no rule with the id %.80q; `holdco rule list` shows those that can be removed", r.GetName())
		}
		proto.Merge(removed, rule)
		deleteRule(tx, rule)
		return nil
	})
}

// changeRule adds or deletes a rule by committing draft, and then waits until the affected hosts enforce the change. draft must copy
// the rule into r, which tells changeRule which hosts are affected.
func (s *Server) changeRule(ctx context.Context, r *api.LayerRule, draft func(*fsm.Tx) error) error {
	if err := s.UpdateOnce(ctx, r, draft); err != nil {
		return err
	}
	if r.GetLayer() != sandboxLayer {
		return s.enforcedEverywhere(ctx)
	}
	if host := fsm.Get[*wire.Sandbox](s.state.View(), r.GetTarget()).GetInfo().GetHost(); host != "" {
		return s.Enforced(ctx, []string{host})
	}
	return nil
}

// checkEnforceable refuses an exec rule that covers a running sandbox whose driver can't enforce exec rules.
func checkEnforceable(view *fsm.View, r *api.LayerRule) error {
	if r.GetRule().GetExec() == "" {
		return nil
	}
	for _, sandbox := range fsm.List[*wire.Sandbox](view, "") {
		info := sandbox.GetInfo()
		if !live(info) || !covers(r, sandbox) {
			continue
		}
		for _, driver := range fsm.Get[*api.Host](view, info.GetHost()).GetDrivers() {
			if driver.GetName() == info.GetDriver() && !slices.Contains(driver.GetEnforces(), "exec") {
				return status.Errorf(codes.FailedPrecondition, "%s would ignore this rule, as the %s driver of host %s enforces no exec rules; "+
					"remove that sandbox, or choose a layer that leaves it out", info.GetName(), info.GetDriver(), info.GetHost())
			}
		}
	}
	return nil
}
