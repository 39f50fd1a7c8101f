package service

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/server"
)

// This file holds a sweep's rows, and the calls that read, pause, end or delete a sweep. sweepplan.go accepts a sweep's file, and
// sweeprunner.go starts its runs.

type sweepsAPI struct {
	*service
	api.UnimplementedSweepsServer
}

// sweepRows reads one sweep's rows from a view of the cluster's state: a Sweep row, and a small Attempt row for each try at a run.
type sweepRows struct {
	view *fsm.View
	name string
}

// row returns the sweep's main row, or nil if there is no such sweep.
func (sw sweepRows) row() *officerpc.Sweep { return fsm.Get[*officerpc.Sweep](sw.view, sw.name) }

func (sw sweepRows) group() string { return "sweep/" + sw.name }

func (sw sweepRows) attempts() []*officerpc.Attempt {
	return fsm.List[*officerpc.Attempt](sw.view, sw.name+"/")
}

// runNames returns a function that reports whether a firm is one of the sweep's runs.
func (sw sweepRows) runNames() func(name string) bool {
	firms := map[string]bool{}
	for _, a := range sw.attempts() {
		firms[a.GetFirm()] = true
	}
	return func(name string) bool { return firms[name] }
}

// withRuns returns a copy of sw through which the summary of each of the sweep's firms can be read. That needs a step of its
// own, because the rows of older archived firms have been moved from the FSM into blobs.
func (s *service) withRuns(ctx context.Context, sw sweepRows) (_ sweepRows, err error) {
	sw.view, err = s.withPackedHeads(ctx, sw.view, sw.runNames())
	return sw, err
}

func (sw sweepRows) key(a *officerpc.Attempt) string {
	return fmt.Sprintf("%s/%s/%05d/%05d", sw.name, a.GetCell(), a.GetRepeat(), a.GetNumber())
}

func (sw sweepRows) checkExists() error {
	if sw.row() == nil {
		return status.Errorf(codes.NotFound, "there is no sweep named %.80q; `holdco sweep list` shows those there are", sw.name)
	}
	return nil
}

// spent returns what a sweep has spent so far: the totals in row, which cover its archived firms, plus its other firms' spending.
func (sw sweepRows) spent(row *officerpc.Sweep) (tokens int64, dollars float64) {
	tokens, dollars = row.GetInfo().GetTokensSpent(), row.GetInfo().GetCost()
	for name := range row.GetLive() {
		more, cost := firm{sw.view, name}.spent(row.GetPrices())
		tokens, dollars = tokens+more, dollars+cost
	}
	return tokens, dollars
}

func (sw sweepRows) show(row *officerpc.Sweep) *api.Sweep {
	info := proto.CloneOf(row.GetInfo())
	tokens, dollars := sw.spent(row)
	info.RunsLive, info.TokensSpent, info.Cost = int32(len(row.GetLive())), tokens, &dollars
	if row.GetUnpriced() {
		info.Cost = nil
	}
	info.RunsToScore, info.CheckTokens = info.GetRunsToScore()+int32(len(row.GetRescoring())), row.GetCheckTokens()
	if row.GetCheckTokens() > 0 && !row.GetCheckUnpriced() {
		info.CheckCost = proto.Float64(row.GetCheckCost())
	}
	info.MonitorTokens = row.GetMonitorTokens()
	if row.GetMonitorTokens() > 0 && !row.GetMonitorUnpriced() {
		info.MonitorCost = proto.Float64(row.GetMonitorCost())
	}
	if row.GetScoreRequested() && info.GetState() != sweep.Running {
		info.State, info.Reason = sweep.Scoring, ""
	}
	if info.GetState() == sweep.Running {
		info.Reason = sw.upgradeWaitReason(row)
	}
	return info
}

// spent returns what a firm has spent itself, which for a fork leaves out its past.
func (f firm) spent(prices map[string]*api.Price) (tokens int64, dollars float64) {
	archive := f.head().GetArchive()
	if archive == nil {
		return office.Spent(f, prices)
	}
	own := office.SinceFork(archive.GetFirm())
	dollars, _ = office.Cost(own.GetWorkers(), prices)
	return own.GetTokensSpent(), dollars
}

// unreported returns what a provider may still bill for a firm, beyond the usage that it has reported.
func (f firm) unreported(prices map[string]*api.Price) (tokens int64, dollars float64) {
	if archive := f.head().GetArchive(); archive != nil {
		return office.Unreported(office.SinceFork(archive.GetFirm()).GetWorkers(), prices)
	}
	return office.Unreported(office.Usage(f), prices)
}

// editSweep drafts a change to a sweep's row. It rewrites that row even if only other rows changed, such as an Attempt. So if two changes
// were drafted from the same state, only the first can be applied.
func editSweep(tx *fsm.Tx, name string, edit func(sweepRows, *officerpc.Sweep)) error {
	sw := sweepRows{tx.View, name}
	if err := sw.checkExists(); err != nil {
		return err
	}
	row := proto.CloneOf(sw.row())
	edit(sw, row)
	if !tx.Empty() || !proto.Equal(row, sw.row()) {
		tx.Put(name, sw.group(), row)
	}
	return nil
}

// setSweepState sets a sweep's state, which the sweep's loop then passes on to its firms.
func setSweepState(row *officerpc.Sweep, state, reason string) {
	if row.Info.State != state || row.AwaitsSecret {
		row.Info.State, row.Info.Reason, row.Telling, row.Errors, row.AwaitsSecret = state, reason, true, 0, false
	}
}

func (s sweepsAPI) GetSweep(_ context.Context, r *api.Name) (*api.Sweep, error) {
	sw := sweepRows{s.newView(), r.GetName()}
	if err := sw.checkExists(); err != nil {
		return nil, err
	}
	return sw.show(sw.row()), nil
}

func (s sweepsAPI) ListSweeps(context.Context, *emptypb.Empty) (*api.ListSweepsResponse, error) {
	view, reply := s.newView(), &api.ListSweepsResponse{}
	for _, row := range fsm.List[*officerpc.Sweep](view, "") {
		reply.Sweeps = append(reply.Sweeps, sweepRows{view, row.GetInfo().GetName()}.show(row))
	}
	return reply, nil
}

func (s sweepsAPI) PauseSweep(ctx context.Context, r *api.Name) (*api.Sweep, error) {
	return s.requestState(ctx, r, sweep.Paused, "it goes on after `holdco sweep resume "+r.GetName()+"`")
}

func (s sweepsAPI) ResumeSweep(ctx context.Context, r *api.Name) (*api.Sweep, error) {
	return s.requestState(ctx, r, sweep.Running, "")
}

func (s sweepsAPI) CancelSweep(ctx context.Context, r *api.Name) (*api.Sweep, error) {
	return s.requestState(ctx, r, sweep.Cancelled, "running its file again does what is missing")
}

// requestState sets a sweep's state, and waits until its firms are paused, resumed or ended. Cancelling also
// stops the checks that are running, and waits for the sweep to end.
func (s sweepsAPI) requestState(ctx context.Context, r *api.Name, state, reason string) (*api.Sweep, error) {
	var scoring []string
	err := s.engine.Update(ctx, func(tx *fsm.Tx) error {
		sw := sweepRows{tx.View, r.GetName()}
		if state == sweep.Cancelled {
			scoring = sw.runsBeingScored()
		}
		switch was := sw.row().GetInfo().GetState(); {
		case was == sweep.Running || was == sweep.Paused:
			return editSweep(tx, sw.name, func(_ sweepRows, row *officerpc.Sweep) {
				setSweepState(row, state, reason)
				row.ScoreRequested = row.ScoreRequested && state == sweep.Running
			})
		case sw.row().GetScoreRequested() && state != sweep.Running: // The sweep had ended, and only its scoring is stopped.
			return editSweep(tx, sw.name, func(_ sweepRows, row *officerpc.Sweep) { row.ScoreRequested = false })
		case sw.row().GetInfo().GetImported() != nil && state != sweep.Cancelled:
			return preconditionError("the sweep %s is %s, and as an imported one it takes no more runs; `holdco sweep score %[1]s --checks FILE` scores those that it has",
				sw.name, was)
		case sw.row() != nil && state != sweep.Cancelled:
			return preconditionError("the sweep %s is %s; `holdco sweep run FILE` does whatever it lacks", sw.name, was)
		}
		return sw.checkExists()
	})
	if err == nil {
		err = s.stopChecks(ctx, scoring)
	}
	if err == nil {
		err = s.engine.State().Until(ctx, func(view *fsm.View) (bool, error) {
			row := sweepRows{view, r.GetName()}.row()
			if state == sweep.Cancelled { // Another call may have deleted or restarted the sweep.
				return row == nil || sweep.Ended(row.GetInfo()) || mayRescore(row) || row.GetInfo().GetState() == sweep.Paused, nil
			}
			return row.GetInfo().GetState() != state || !row.GetTelling(), nil
		})
	}
	if err != nil {
		return nil, err
	}
	return s.GetSweep(ctx, r)
}

func (s sweepsAPI) DeleteSweep(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	return reply, s.engine.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		sw := sweepRows{tx.View, r.GetName()}
		if err := sw.checkExists(); err != nil {
			return err
		}
		if info := sw.row().GetInfo(); !sweep.Ended(info) {
			return preconditionError("the sweep %s has not ended; end it first with `holdco sweep cancel %[1]s`", sw.name)
		}
		ran := sw.runNames()
		if err := s.restoreHeads(ctx, tx, ran); err != nil {
			return err
		}
		server.RevokeFirmTokens(tx, ran)
		deleteOperatorRules(tx, ran)
		rows := tx.Group(sw.group())
		for _, a := range sw.attempts() {
			rows = append(rows, tx.Group(firm{name: a.GetFirm()}.group())...)
		}
		deleteRows(tx, rows)
		return nil
	})
}
