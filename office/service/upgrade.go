package service

import (
	"context"
	"slices"
	"time"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/level"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/server"
)

// This file holds what firms and sweeps do differently during an upgrade, while nodes of two releases run together. A node's
// level says which release it runs.

// mayRunOnOlderNodes reports whether a node of the first release, which doesn't enforce a firm's ceiling, may lead or run the
// firm.
func (f firm) mayRunOnOlderNodes() bool {
	if f.live() == nil || f.live().GetLevel() >= level.Current {
		return false
	}
	older := func(host *api.Host) bool { return host.GetLevel() < level.Current }
	return server.Level(f.view) < level.Current || slices.ContainsFunc(fsm.List[*api.Host](f.view, ""), older)
}

// markUpgradedRuns marks the runs that began under an earlier release and went on under this release. They run to their end, but they
// had the prompts and tools of both releases, so they are not scored. It also marks the earlier release's attempts that are final,
// which that release would have retried. It must return before any sweep's loop starts.
func (s *service) markUpgradedRuns(ctx context.Context) {
	for _, row := range fsm.List[*officerpc.Sweep](s.newView(), "") {
		if row.GetLevel() < level.Current {
			name := row.GetInfo().GetName()
			s.runLoop(ctx, time.Second, func(*fsm.View) (bool, error) {
				return true, s.engine.Update(ctx, func(tx *fsm.Tx) error { return s.markUpgraded(ctx, tx, name) })
			}, "a sweep's runs could not be checked for the upgrade; trying again", "sweep", name)
		}
	}
}

func (s *service) markUpgraded(ctx context.Context, tx *fsm.Tx, name string) error {
	sw := sweepRows{tx.Copy(), name}
	if sw.row() == nil {
		return nil
	}
	older := slices.DeleteFunc(sw.attempts(), func(a *officerpc.Attempt) bool { return a.GetLevel() >= level.Current || a.GetUpgraded() })
	unmarked := slices.DeleteFunc(sw.attempts(), func(a *officerpc.Attempt) bool { return a.GetLevel() >= level.Current || a.GetFinal() })
	if len(older)+len(unmarked) > 0 {
		var err error
		if sw, err = s.withRuns(ctx, sw); err != nil {
			return err
		}
	}
	plan, err := s.planOf(ctx, sw.row())
	if err != nil {
		return err
	}
	final := slices.DeleteFunc(unmarked, func(a *officerpc.Attempt) bool {
		return a.GetOutcome() == "" || !sweep.IsFinal(firm{sw.view, a.GetFirm()}.summary())
	})
	mixed := slices.DeleteFunc(older, func(a *officerpc.Attempt) bool {
		return a.GetOutcome() != "" && !(firm{sw.view, a.GetFirm()}).ranOnUpgradedHost()
	})
	return editSweep(tx, name, func(sw sweepRows, row *officerpc.Sweep) {
		for _, a := range mixed {
			sw.editAttempt(tx, sw.key(a), func(a *officerpc.Attempt) { a.Upgraded = true })
		}
		for _, a := range final {
			sw.editAttempt(tx, sw.key(a), func(a *officerpc.Attempt) { a.Final = true })
		}
		sweep.CountRuns(row.Info, plan, row.Call, sweepRows{tx.View, name}.attempts())
		row.Level = server.Level(tx.View)
	})
}

// ranOnUpgradedHost reports whether a worker of an ended firm was on a host that already had this release's harness and tools.
func (f firm) ranOnUpgradedHost() bool {
	ended := f.summary()
	return slices.ContainsFunc(ended.GetWorkers(), func(w *api.Worker) bool {
		host := fsm.Get[*api.Host](f.view, w.GetHost())
		return host.GetLevel() >= level.Current && host.GetLevelSince().AsTime().Before(ended.GetEndedAt().AsTime())
	})
}

// upgradeWaitReason says why a running sweep starts no run just now, or returns "".
func (sw sweepRows) upgradeWaitReason(row *officerpc.Sweep) string {
	if server.Level(sw.view) < level.Current {
		return "it starts no run until every server runs this release; upgrade those that `holdco status` names"
	}
	for _, key := range row.GetLive() {
		if a := fsm.Get[*officerpc.Attempt](sw.view, key); a.GetUpgraded() && a.GetCall() == row.GetCall() {
			return "it starts no run while those from before the upgrade are under way"
		}
	}
	return ""
}
