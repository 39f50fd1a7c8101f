package server

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

func covers(r *api.LayerRule, sandbox *wire.Sandbox) bool {
	switch r.GetLayer() {
	case sandboxLayer:
		return r.GetTarget() == sandbox.GetInfo().GetName()
	case roleLayer:
		return r.GetTarget() == sandbox.GetWiring().GetRole()
	}
	return true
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

// execAndFileRules returns the exec and file rules that operators have added, and that have not expired.
func execAndFileRules(view *fsm.View, now time.Time) []*api.LayerRule {
	return slices.DeleteFunc(fsm.List[*api.LayerRule](view, ""), func(r *api.LayerRule) bool { return r.GetRule().GetNet() != "" || expired(r, now) })
}

// withRules returns a waiting sandbox with the added rules that cover it, so that the scheduler picks a driver that enforces them.
// The result must not be stored.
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
