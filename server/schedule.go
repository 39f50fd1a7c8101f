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

// runScheduler runs on the leader, and places waiting sandboxes whenever a host or a sandbox changes. Nothing else writes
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
			// Both a commit and any change that blocked a decision wake Follow again, so the remaining sandboxes get their turn.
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

// commitPlan commits a plan that was made from the view planned. It skips each sandbox that has changed since, or whose host has,
// and returns their names.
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

// The rest of this file moves sandboxes off the hosts that are being drained or are unreachable, as far as the other hosts have room. A
// sandbox with nowhere to go stays where it is.

// replanInterval is the shortest time between two drain plans, because each plan reads every sandbox.
const replanInterval = 200 * time.Millisecond

func shouldEmpty(host *api.Host) bool {
	return host.GetDraining() || host.GetFault().GetKind() == wire.Unreachable
}

// ShouldMove reports whether a sandbox should leave its host, and has somewhere to go. The extension that owns the sandbox then
// calls Evacuate at a convenient moment.
func ShouldMove(view *fsm.View, sandbox *wire.Sandbox) bool {
	return sandbox.GetCanMove() && live(sandbox.GetInfo()) && shouldEmpty(fsm.Get[*api.Host](view, sandbox.GetInfo().GetHost()))
}

// Evacuate starts the move of a sandbox for which ShouldMove is true.
func Evacuate(tx *fsm.Tx, sandbox *wire.Sandbox) {
	reason := "its host is being drained"
	if fault := fsm.Get[*api.Host](tx.View, sandbox.GetInfo().GetHost()).GetFault(); fault.GetKind() == wire.Unreachable {
		reason = fault.GetReason()
	}
	Displace(tx, sandbox, reason)
}

// planDrains returns the names of the sandboxes that other hosts have room for. For each host whose other sandboxes must stay, it
// also returns the reason.
func planDrains(view *fsm.View, now time.Time) (movers map[string]bool, obstacles map[string]string) {
	hosts := slices.DeleteFunc(fsm.List[*api.Host](view, ""), func(host *api.Host) bool { return !shouldEmpty(host) })
	if len(hosts) == 0 {
		return nil, nil
	}
	movers, obstacles = map[string]bool{}, map[string]string{}
	room, rules := Room(view), execAndFileRules(view, now)
	elsewhere := func(sandbox *wire.Sandbox) *wire.Sandbox {
		sandbox = proto.CloneOf(sandbox)
		sandbox.Info.State, sandbox.LastHost = wire.Waiting, ""
		return withRules(sandbox, rules)
	}
	var staying []*wire.Sandbox
	for _, host := range hosts {
		for _, sandbox := range sandboxesOn(view, host.GetName()) {
			if sandbox.GetInfo().GetState() == wire.Moving {
				room.Hold(elsewhere(sandbox))
			} else if live(sandbox.GetInfo()) && sandbox.GetWiring().GetMovable() {
				staying = append(staying, sandbox)
			}
		}
	}
	for _, sandbox := range staying {
		if _, obstacle := room.Take([]*wire.Sandbox{elsewhere(sandbox)}); obstacle == "" {
			movers[sandbox.GetInfo().GetName()] = true
		} else {
			obstacles[sandbox.GetInfo().GetHost()] = obstacle
		}
	}
	return movers, obstacles
}

// runDrainPlanner runs on the leader, and keeps each sandbox's CanMove field in line with planDrains.
func (s *Server) runDrainPlanner(ctx context.Context) {
	// An earlier leader may have left CanMove set, so the first plan is always stored.
	for marked := true; ctx.Err() == nil; {
		view := s.state.View()
		movers, _ := planDrains(view, s.Now())
		if marked || len(movers) > 0 {
			if err := s.Update(ctx, func(tx *fsm.Tx) error { return markCanMove(tx, movers) }); err != nil {
				rpc.Sleep(ctx, time.Second)
				continue
			}
		}
		marked = len(movers) > 0
		rpc.Sleep(ctx, replanInterval)
		_ = view.Wait(ctx) // This returns at once if the state changed during the sleep.
	}
}

func markCanMove(tx *fsm.Tx, movers map[string]bool) error {
	for _, sandbox := range fsm.List[*wire.Sandbox](tx.View, "") {
		if can := movers[sandbox.GetInfo().GetName()]; can != sandbox.GetCanMove() {
			sandbox = proto.CloneOf(sandbox)
			sandbox.CanMove = can
			putSandbox(tx, sandbox)
		}
	}
	return nil
}
