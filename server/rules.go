package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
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

const (
	finalLayer   = "final"
	sandboxLayer = "sandbox"
	roleLayer    = "role"
	profileLayer = "profile"
	globalLayer  = "global"

	maxLayerRules = 1000
)

// ruleLayers are the layers that an operator can add rules to, in order of precedence.
var ruleLayers = []string{finalLayer, sandboxLayer, roleLayer, globalLayer}

func ruleGroup(layer, target string) string { return "rules/" + layer + "/" + target }

// newestFirst returns rules in the order that they are tried. A rule is never changed once written, so its row's version gives its
// age. Rules that were written together are ordered by id.
func newestFirst(rows []*fsm.Row) []*api.LayerRule {
	slices.SortFunc(rows, func(a, b *fsm.Row) int { return cmp.Or(cmp.Compare(b.Version, a.Version), cmp.Compare(a.Key, b.Key)) })
	return fsm.Values[*api.LayerRule](rows)
}

func rulesIn(view *fsm.View, layer, target string) (rules []*api.Rule) {
	for _, added := range newestFirst(view.Group(ruleGroup(layer, target))) {
		rules = append(rules, added.GetRule())
	}
	return rules
}

// addedRules holds the rules that operators have added and that cover one sandbox, by layer.
type addedRules struct{ final, own, role, global []*api.Rule }

func (a addedRules) equal(b addedRules) bool {
	return slices.Equal(a.final, b.final) && slices.Equal(a.own, b.own) && slices.Equal(a.role, b.role) && slices.Equal(a.global, b.global)
}

// sharedRules returns a function that gives the final, role and global rules for a role. The function reads each layer only once.
func sharedRules(view *fsm.View) func(role string) addedRules {
	final, global, roles := rulesIn(view, finalLayer, ""), rulesIn(view, globalLayer, ""), map[string][]*api.Rule{}
	return func(role string) addedRules {
		rules, read := roles[role]
		if !read && role != "" {
			rules = rulesIn(view, roleLayer, role)
			roles[role] = rules
		}
		return addedRules{final: final, role: rules, global: global}
	}
}

// touchTarget rewrites a sandbox's row, and must accompany every change to the sandbox's own layer. That is how the cached
// assignments of its host notice the change. It also makes adding a rule conflict with deleting the sandbox.
func touchTarget(tx *fsm.Tx, r *api.LayerRule) {
	if sandbox := fsm.Get[*wire.Sandbox](tx.View, r.GetTarget()); sandbox != nil && r.GetLayer() == sandboxLayer {
		putSandbox(tx, sandbox)
	}
}

func newRuleID() string { return "r-" + strings.ToLower(rand.Text()[:10]) }

func putRule(tx *fsm.Tx, r *api.LayerRule) {
	touchTarget(tx, r)
	tx.Put(r.GetRule().GetId(), ruleGroup(r.GetLayer(), r.GetTarget()), r)
}

func deleteRule(tx *fsm.Tx, r *api.LayerRule) {
	touchTarget(tx, r)
	tx.Delete(r.GetRule().GetId(), r)
}

// layers returns a sandbox's whole policy. Within a layer, the operator's rules come before the rules of the sandbox's owner.
func layers(added addedRules, sandbox *wire.Sandbox) []*wire.Layer {
	wiring := sandbox.GetWiring()
	all := []*wire.Layer{
		withExceptions(&wire.Layer{Name: finalLayer, Rules: slices.Concat(added.final, wiring.GetFinalRules())}, wiring.GetExceptions()),
		{Name: sandboxLayer, Rules: slices.Concat(added.own, wiring.GetRules())},
		{Name: roleLayer, Rules: slices.Concat(added.role, wiring.GetRoleRules())},
		{Name: profileLayer, Rules: sandbox.GetInfo().GetProfile().GetRules()},
		{Name: globalLayer, Rules: added.global},
	}
	for _, layer := range all {
		layer.Rules = canonicalRules(layer.Rules)
	}
	return all
}

// canonicalRules returns rules in their normal spelling, for agents of the first release, which don't normalize a rule themselves.
func canonicalRules(rules []*api.Rule) []*api.Rule {
	rules = slices.Clone(rules)
	for i, r := range rules {
		rules[i] = policy.Tidy(r)
	}
	return rules
}

func withExceptions(final *wire.Layer, exceptions []*wire.Exception) *wire.Layer {
	for _, e := range exceptions {
		if i := slices.IndexFunc(final.Rules, func(r *api.Rule) bool { return r.GetId() == e.GetTo() && r.GetAction() == policy.Ask }); i >= 0 {
			final.Rules = slices.Insert(final.Rules, i, e.GetRule())
		}
	}
	return final
}

// FinalRules returns the rules that operators have added to the final layer, in the order that they are tried.
func FinalRules(view *fsm.View) []*api.Rule { return rulesIn(view, finalLayer, "") }

// expired reports whether hosts have stopped applying a rule. Its row stays until another rule is added to its layer.
func expired(r *api.LayerRule, now time.Time) bool {
	at := r.GetRule().GetExpiresAt()
	return at != nil && !now.Before(at.AsTime())
}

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
	err := e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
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
	if err != nil {
		return nil, err
	}
	return reply, e.ruleEnforced(ctx, reply)
}

func (e engine) ListRules(context.Context, *emptypb.Empty) (*api.ListRulesResponse, error) {
	return &api.ListRulesResponse{Rules: Rules(e.state.View(), e.Now())}, nil
}

// Rules returns the rules that operators have added and that have not expired, in the order that they are tried.
func Rules(view *fsm.View, now time.Time) []*api.LayerRule {
	rules := newestFirst(view.Rows(proto.MessageName(&api.LayerRule{}), ""))
	rules = slices.DeleteFunc(rules, func(r *api.LayerRule) bool { return expired(r, now) })
	slices.SortStableFunc(rules, func(a, b *api.LayerRule) int {
		return cmp.Or(slices.Index(ruleLayers, a.GetLayer())-slices.Index(ruleLayers, b.GetLayer()), cmp.Compare(a.GetTarget(), b.GetTarget()))
	})
	return rules
}

func (e engine) DeleteRule(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	removed := &api.LayerRule{}
	err := e.UpdateOnce(ctx, removed, func(tx *fsm.Tx) error {
		rule := fsm.Get[*api.LayerRule](tx.View, r.GetName())
		if rule == nil {
			return status.Errorf(codes.NotFound, "there is no rule with the id %.80q; `holdco rule list` shows those that can be removed", r.GetName())
		}
		proto.Merge(removed, rule)
		deleteRule(tx, rule)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, e.ruleEnforced(ctx, removed)
}

func (s *Server) ruleEnforced(ctx context.Context, r *api.LayerRule) error {
	if r.GetLayer() != sandboxLayer {
		return s.enforcedEverywhere(ctx)
	}
	if host := fsm.Get[*wire.Sandbox](s.state.View(), r.GetTarget()).GetInfo().GetHost(); host != "" {
		return s.Enforced(ctx, []string{host})
	}
	return nil
}
