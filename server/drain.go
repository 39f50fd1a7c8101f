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
)

// This file moves sandboxes off the hosts that are being drained or are unreachable, as far as the other hosts have room. A
// sandbox with nowhere to go stays where it is.

// replanInterval is the shortest time between two drain plans, because each plan reads every sandbox.
const replanInterval = 200 * time.Millisecond

func shouldEmpty(host *api.Host) bool {
	return host.GetDraining() || host.GetFault().GetKind() == wire.Unreachable
}

// ShouldMove reports whether a sandbox's host is draining or unreachable, and another host has room for the sandbox. If so, the
// extension that owns the sandbox calls Evacuate at a convenient moment.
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

// planDrains looks at the hosts that should be emptied, and returns the names of their sandboxes that fit on other hosts. It also
// returns, by host, the reason why the remaining sandboxes can't move.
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
	// marked is whether some sandbox may have CanMove set. It starts as true, because an earlier leader may have set the field.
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
