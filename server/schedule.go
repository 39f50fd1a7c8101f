package server

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/scheduler"
)

// maxPlan bounds the placement decisions in one Raft entry.
const maxPlan = 512

// runScheduler runs on the leader, and places waiting sandboxes whenever a host, a sandbox or a rule changes. Nothing else writes
// placements, so two plans can't race and overfill a host.
func (s *Server) runScheduler(ctx context.Context) {
	fleet := scheduler.NewFleet()
	var rules []*api.LayerRule
	learn := func(view *fsm.View, name string) {
		fleet.SetSandbox(name, withRules(fsm.Get[*wire.Sandbox](view, name), rules))
	}
	s.state.Follow(ctx, []proto.Message{&api.Host{}, &wire.Sandbox{}, &api.LayerRule{}}, func(view *fsm.View, changed []fsm.Key) {
		if slices.ContainsFunc(changed, func(k fsm.Key) bool { return k.Kind == proto.MessageName(&api.LayerRule{}) }) ||
			slices.ContainsFunc(rules, func(r *api.LayerRule) bool { return expired(r, s.Now()) }) {
			rules = execAndFileRules(view, s.Now())
			for _, name := range fleet.Waiting() {
				learn(view, name)
			}
		}
		for _, k := range changed {
			switch k.Kind {
			case proto.MessageName(&api.Host{}):
				fleet.SetHost(k.Key, fsm.Get[*api.Host](view, k.Key))
			case proto.MessageName(&wire.Sandbox{}):
				learn(view, k.Key)
			}
		}
		plan := fleet.Plan(maxPlan)
		for {
			// One plan may not cover every waiting sandbox. The rest are planned when Follow next calls this function, which it does after
			// this commit, and after any change that made commitPlan skip a decision.
			left, err := s.commitPlan(ctx, view, plan)
			if err == nil || !rpc.Sleep(ctx, time.Second) {
				for _, name := range left {
					learn(view, name)
				}
				return
			}
			s.log.Warn("placing sandboxes failed", "error", err)
		}
	})
}

// commitPlan commits a plan. planned is the state that the plan was made from. It skips each decision whose sandbox or host has
// changed since then, and returns the names of the skipped sandboxes.
func (s *Server) commitPlan(ctx context.Context, planned *fsm.View, plan []scheduler.Decision) (left []string, err error) {
	var first []time.Time
	err = s.Update(ctx, func(tx *fsm.Tx) error {
		left, first = nil, nil
		for _, d := range plan {
			name := d.Sandbox.GetInfo().GetName()
			sandbox := fsm.Get[*wire.Sandbox](tx.View, name)
			if sandbox != fsm.Get[*wire.Sandbox](planned, name) || fsm.Get[*api.Host](tx.View, d.Host) != fsm.Get[*api.Host](planned, d.Host) {
				left = append(left, name)
				continue
			}
			sandbox = proto.CloneOf(sandbox)
			info := sandbox.GetInfo()
			info.Reason = d.Reason
			if d.Host != "" {
				info.State, info.Host, info.Unenforced = wire.Starting, d.Host, d.Unenforced
				info.Driver, info.Isolation = d.Driver.GetName(), d.Driver.GetIsolation()
				info.Epoch++
				if info.GetEpoch() == 1 {
					first = append(first, info.GetCreatedAt().AsTime())
				}
				tx.Claim(d.Host, &api.Host{}) // The claim makes this transaction conflict with the host going down or being drained.
			}
			putSandbox(tx, sandbox)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, created := range first {
		s.metrics.waits.Observe(s.Now().Sub(created).Seconds())
	}
	return left, nil
}

// EmptyRoom returns the capacity that the hosts would have with no sandboxes on them.
func EmptyRoom(view *fsm.View) *scheduler.Room {
	return scheduler.NewRoom(fsm.List[*api.Host](view, ""), nil)
}

// Room returns the capacity that the hosts have left.
func Room(view *fsm.View) *scheduler.Room {
	return scheduler.NewRoom(fsm.List[*api.Host](view, ""), fsm.List[*wire.Sandbox](view, ""))
}
