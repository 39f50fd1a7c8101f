package service

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office/internal/officerpc"
	"holdco/policy"
	"holdco/server"
)

// This file handles the policy rules that an operator adds to one of a firm's sandboxes, when the firm is forked or deleted.

// operatorRules returns the operator's rules that are in force at a time, in the order that they are tried.
func (f firm) operatorRules(at time.Time) []*api.LayerRule {
	return slices.DeleteFunc(server.SandboxRules(f.view, officerpc.SandboxName(f.name, "")), func(r *api.LayerRule) bool {
		end := r.GetRule().GetExpiresAt()
		return end != nil && !at.Before(end.AsTime())
	})
}

// inheritRules drafts a fork's copies of its parent's rules. past is the parent at the checkpoint, and then is the checkpoint's
// time.
func (d *draft) inheritRules(past firm, then time.Time) {
	rules := rulesForFork(past.operatorRules(then), firm{d.view, past.name}.operatorRules(d.tx.Now), d.tx.Now.Sub(then))
	for _, r := range rules {
		_, localName := officerpc.SplitName(r.GetTarget())
		r.Target = officerpc.SandboxName(d.name, localName)
	}
	server.CopySandboxRules(d.tx, rules)
}

// rulesForFork returns copies of rules under which a fork may do nothing that its parent was denied at the checkpoint,
// or is denied now. A checkpoint of the first release holds no rules, and so its fork gets the present denials.
func rulesForFork(past, present []*api.LayerRule, elapsed time.Duration) []*api.LayerRule {
	wasThere, isThere := ruleIDs(past), ruleIDs(present)
	var rules []*api.LayerRule
	for _, r := range present {
		if !allows(r) && !wasThere[r.GetRule().GetId()] {
			rules = append(rules, proto.CloneOf(r))
		}
	}
	for _, r := range past {
		if allows(r) && !isThere[r.GetRule().GetId()] {
			continue
		}
		r = proto.CloneOf(r)
		if end := r.GetRule().GetExpiresAt(); end != nil && !allows(r) {
			r.Rule.ExpiresAt = postponed(end, elapsed)
		}
		rules = append(rules, r)
	}
	return rules
}

// postponed returns a later expiry time. It returns nil, which means never, if that time is too late to be stored.
func postponed(end *timestamppb.Timestamp, by time.Duration) *timestamppb.Timestamp {
	if later := timestamppb.New(end.AsTime().Add(by)); later.IsValid() {
		return later
	}
	return nil
}

func allows(r *api.LayerRule) bool { return strings.EqualFold(r.GetRule().GetAction(), policy.Allow) }

func ruleIDs(rules []*api.LayerRule) map[string]bool {
	ids := map[string]bool{}
	for _, r := range rules {
		ids[r.GetRule().GetId()] = true
	}
	return ids
}

// deleteOperatorRules drafts the deletion of some firms' rules, so that none passes to the next firm of the same name.
func deleteOperatorRules(tx *fsm.Tx, deleted func(firm string) bool) {
	server.DeleteSandboxRules(tx, func(sandbox string) bool {
		name, localName := officerpc.SplitName(sandbox)
		return localName != "" && deleted(name)
	})
}
