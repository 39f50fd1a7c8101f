package server

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
)

// This file lets the extension copy and delete the rules that operators have added to a firm's sandboxes. Those rules outlast the
// sandboxes, because the firm may be resumed or forked.

// SandboxRuleRows returns the rows of the rules that operators have added to the sandboxes whose names start with prefix.
func SandboxRuleRows(view *fsm.View, prefix string) []*fsm.Row {
	return slices.DeleteFunc(view.Rows(proto.MessageName(&api.LayerRule{}), ""), func(row *fsm.Row) bool {
		return !strings.HasPrefix(row.Group, ruleGroup(sandboxLayer, prefix))
	})
}

// SandboxRules returns the rules in SandboxRuleRows, in the order that they are tried.
func SandboxRules(view *fsm.View, prefix string) []*api.LayerRule {
	return newestFirst(SandboxRuleRows(view, prefix))
}

// CopySandboxRules stores copies of rules under new ids, so that they are tried in the order given. Their sandboxes need not exist
// yet.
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
