package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/scheduler"
)

// schedule places waiting sandboxes whenever a host or a sandbox changes. It is the only writer of
// placements, so a plan can't overfill a host by racing another.
func (s *Server) schedule(ctx context.Context) {
	for {
		view := s.state.View()
		if plan(view) != nil {
			if err := s.place(ctx); err != nil && rpc.Sleep(ctx, time.Second) {
				s.log.Warn("placing sandboxes failed", "error", err)
				continue
			}
		}
		if view.Wait(ctx) != nil {
			return
		}
	}
}

// plan returns the decisions that would change something.
func plan(view *fsm.View) []scheduler.Decision {
	var news []scheduler.Decision
	for _, d := range scheduler.Plan(fsm.List[*api.Host](view, ""), withAddedRules(view)) {
		if d.Host != "" || d.Reason != d.Sandbox.GetInfo().GetReason() {
			news = append(news, d)
		}
	}
	return news
}

func (s *Server) place(ctx context.Context) error {
	var decisions []scheduler.Decision
	err := s.Update(ctx, func(tx *fsm.Tx) error {
		decisions = plan(tx.View)
		for _, d := range decisions {
			sandbox := proto.CloneOf(fsm.Get[*wire.Sandbox](tx.View, d.Sandbox.GetInfo().GetName()))
			info := sandbox.GetInfo()
			info.Reason = d.Reason
			if d.Host != "" {
				info.State, info.Host, info.Unenforced = wire.Starting, d.Host, d.Unenforced
				info.Driver, info.Isolation = d.Driver.GetName(), d.Driver.GetIsolation()
				info.Epoch++
				// Writing the host's row too makes this conflict with its going down, or being drained.
				tx.Put(d.Host, "", fsm.Get[*api.Host](tx.View, d.Host))
			}
			putSandbox(tx, sandbox)
		}
		return nil
	})
	for _, d := range decisions {
		if info := d.Sandbox.GetInfo(); err == nil && d.Host != "" && info.GetEpoch() == 0 {
			s.metrics.waits.Observe(time.Since(info.GetCreatedAt().AsTime()).Seconds())
		}
	}
	return err
}

// Room is what the fleet has left.
func Room(view *fsm.View) *scheduler.Room {
	return scheduler.NewRoom(fsm.List[*api.Host](view, ""), fsm.List[*wire.Sandbox](view, ""))
}
