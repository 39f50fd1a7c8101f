package server

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
)

// This file is for the owner of a firm's sandboxes. The rules that operators add to those outlast them, and are the
// owner's to copy and to delete.

// SandboxRuleRows returns the rows of the rules that operators have added to the sandboxes whose names have a prefix.
func SandboxRuleRows(view *fsm.View, prefix string) []*fsm.Row {
	return slices.DeleteFunc(view.Rows(proto.MessageName(&api.LayerRule{}), ""), func(row *fsm.Row) bool {
		return !strings.HasPrefix(row.Group, ruleGroup(sandboxLayer, prefix))
	})
}

// SandboxRules returns the rules of those rows, in the order that they are tried.
func SandboxRules(view *fsm.View, prefix string) []*api.LayerRule {
	return newestFirst(SandboxRuleRows(view, prefix))
}

// CopySandboxRules drafts copies of rules, with new ids, to be tried in the order given. Their sandboxes need not exist yet.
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

// DeleteSandboxRules drafts the deletion of the rules of the sandboxes whose names pass a test.
func DeleteSandboxRules(tx *fsm.Tx, doomed func(sandbox string) bool) {
	for _, r := range SandboxRules(tx.View, "") {
		if doomed(r.GetTarget()) {
			deleteRule(tx, r)
		}
	}
}
