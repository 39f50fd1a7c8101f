package server

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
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

// newestFirst returns rules in the order that they are tried, which is newest first. A rule's row is never rewritten, so its version
// says when the rule was added. Rules that were added together are ordered by id.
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

// touchTarget rewrites, unchanged, the row of the sandbox that a rule targets. Every change to such a rule must call it, because the
// leader's cache of assignments watches only that row. It also makes adding a rule conflict with deleting the sandbox.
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
		layer.Rules = slices.Clone(layer.Rules)
		for i, r := range layer.Rules {
			layer.Rules[i] = policy.Tidy(r) // An agent of the first release does not normalize a rule's spelling itself.
		}
	}
	return all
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

// Rules returns the rules that operators have added and that have not expired, in the order that they are tried.
func Rules(view *fsm.View, now time.Time) []*api.LayerRule {
	rules := newestFirst(view.Rows(proto.MessageName(&api.LayerRule{}), ""))
	rules = slices.DeleteFunc(rules, func(r *api.LayerRule) bool { return expired(r, now) })
	slices.SortStableFunc(rules, func(a, b *api.LayerRule) int {
		return cmp.Or(slices.Index(ruleLayers, a.GetLayer())-slices.Index(ruleLayers, b.GetLayer()), cmp.Compare(a.GetTarget(), b.GetTarget()))
	})
	return rules
}

func covers(r *api.LayerRule, sandbox *wire.Sandbox) bool {
	switch r.GetLayer() {
	case sandboxLayer:
		return r.GetTarget() == sandbox.GetInfo().GetName()
	case roleLayer:
		return r.GetTarget() == sandbox.GetWiring().GetRole()
	}
	return true
}

// execAndFileRules returns the exec and file rules that operators have added, and that have not expired.
func execAndFileRules(view *fsm.View, now time.Time) []*api.LayerRule {
	return slices.DeleteFunc(fsm.List[*api.LayerRule](view, ""), func(r *api.LayerRule) bool { return r.GetRule().GetNet() != "" || expired(r, now) })
}

// withRules prepares a waiting sandbox for the scheduler, which must pick a driver that can enforce all of the sandbox's rules. It
// returns a copy whose wiring also has the operators' rules that cover the sandbox. The copy must not be stored.
func withRules(sandbox *wire.Sandbox, added []*api.LayerRule) *wire.Sandbox {
	var rules []*api.Rule
	for _, r := range added {
		if sandbox.GetInfo().GetState() == wire.Waiting && covers(r, sandbox) {
			rules = append(rules, r.GetRule())
		}
	}
	if rules != nil {
		sandbox = proto.CloneOf(sandbox)
		proto.Merge(sandbox, &wire.Sandbox{Wiring: &wire.Wiring{Rules: rules}})
	}
	return sandbox
}

// SandboxRuleRows returns the rows of the rules that operators have added to the sandboxes whose names start with prefix. A firm's
// rules outlast its sandboxes, because the firm may be resumed or forked, so the extension must copy and delete them.
func SandboxRuleRows(view *fsm.View, prefix string) []*fsm.Row {
	return slices.DeleteFunc(view.Rows(proto.MessageName(&api.LayerRule{}), ""), func(row *fsm.Row) bool {
		return !strings.HasPrefix(row.Group, ruleGroup(sandboxLayer, prefix))
	})
}

// SandboxRules returns the rules in SandboxRuleRows, in the order that they are tried.
func SandboxRules(view *fsm.View, prefix string) []*api.LayerRule {
	return newestFirst(SandboxRuleRows(view, prefix))
}

// CopySandboxRules stores copies of rules under new ids, which it chooses so that the copies are tried in the order given. The
// sandboxes that the rules target need not exist yet.
func CopySandboxRules(tx *fsm.Tx, rules []*api.LayerRule) {
	ids := make([]string, len(rules))
	for i := range ids {
		ids[i] = newRuleID()
	}
	slices.Sort(ids)
	for i, r := range rules {
		r = proto.CloneOf(r)
		r.Rule.Id = ids[i]
		putRule(tx, r)
	}
}

// DeleteSandboxRules deletes the rules of each sandbox for which match returns true.
func DeleteSandboxRules(tx *fsm.Tx, match func(sandbox string) bool) {
	for _, r := range SandboxRules(tx.View, "") {
		if match(r.GetTarget()) {
			deleteRule(tx, r)
		}
	}
}
