package service

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/office/spec"
	"holdco/office/specfile"
	"holdco/server"
)

// This file scores ended firms again, one by itself or all the runs of a sweep. Such a firm is unarchived while its checks run.

// minRescoring is how many of a sweep's runs may be scored again at once, even if its `parallel` is lower. That setting is chosen for
// whole firms, and a check needs only one sandbox.
const minRescoring = 8

func (o officeAPI) ListScores(ctx context.Context, r *api.Name) (*api.ListScoresResponse, error) {
	return readFirm(ctx, o.service, r, func(f firm) *api.ListScoresResponse { return &api.ListScoresResponse{Scores: office.Scores(f)} })
}

func (o officeAPI) ScoreFirm(ctx context.Context, r *api.ScoreRequest) (*api.Firm, error) {
	if err := o.checkScoreRequest(ctx, r); err != nil {
		return nil, err
	}
	reply := &api.Firm{}
	return reply, o.change(ctx, r.GetName(), reply, func(d *draft) error {
		if err := o.unarchiveFirm(ctx, d); err != nil {
			return err
		}
		if name := office.SweepTerms(d.firm).GetSweep(); name != "" {
			return preconditionError("%s is a run of the sweep %s, whose runs are all scored alike; use `holdco sweep score %[2]s`", d.name, name)
		}
		before := spec.WithScoring(office.Spec(d.firm), office.Scoring(d.firm))
		if err := spec.CheckAddedMonitors([]*api.FirmSpec{before}, r.GetScoring().GetMonitors()); err != nil {
			return err
		}
		scored, err := o.addScoring(d, before, r.GetScoring(), before.GetPrices())
		if err != nil {
			return err
		}
		if err := d.apply(office.Rescore{Scoring: spec.ScoringOf(scored)}); err != nil {
			return err
		}
		proto.Merge(reply, o.showFirm(d.firm))
		return nil
	})
}

func (s *service) checkScoreRequest(ctx context.Context, r *api.ScoreRequest) error {
	if err := server.NeedLevel(s.newView(), "scoring again"); err != nil {
		return err
	}
	if err := spec.CheckScorers(&api.FirmSpec{Checks: r.GetScoring().GetChecks(), Monitors: r.GetScoring().GetMonitors()}); err != nil {
		return statusOf(err)
	}
	return s.checkBlobs(ctx, r)
}

// addScoring returns a firm's spec with more checks and passive monitors, once it has made sure that this cluster can run them all.
func (s *service) addScoring(d *draft, firmSpec *api.FirmSpec, more *api.Scoring, prices map[string]*api.Price) (*api.FirmSpec, error) {
	firmSpec = spec.WithScoring(firmSpec, spec.AddScoring(spec.ScoringOf(firmSpec), spec.WithWatchesByID(firmSpec, more)))
	spec.PriceJudges(firmSpec, prices)
	if err := specfile.CheckScoring(firmSpec); err != nil {
		return nil, statusOf(err)
	}
	if d.imported {
		return firmSpec, s.checkScorers(d, withOnlyScorers(firmSpec, more))
	}
	toRun := proto.CloneOf(firmSpec)
	toRun.Monitors = spec.ScoringOf(firmSpec).GetMonitors()
	return firmSpec, s.checkScorers(d, toRun)
}

// checkScorers checks that the cluster has the images, drivers, programs and API keys for a firm's checks.
func (s *service) checkScorers(d *draft, firmSpec *api.FirmSpec) error {
	for _, need := range spec.ScorerNeeds(firmSpec) {
		if err := d.checkCanRun(need, false); err != nil {
			return err
		}
		if need.Model.KeyEnv == "" {
			continue
		}
		key, err := s.keyFor(d, need.Model)
		if err != nil {
			return err
		}
		if err := s.checkKey(d.view, need, key); err != nil {
			return err
		}
	}
	return nil
}

// ScoreSweep adds checks to every cell of a sweep's plan. The sweep's loop then scores the runs, and starts no run that it would not
// have started anyway.
func (s sweepsAPI) ScoreSweep(ctx context.Context, r *api.ScoreRequest) (*api.Sweep, error) {
	if err := s.checkScoreRequest(ctx, r); err != nil {
		return nil, err
	}
	err := s.engine.UpdateOnce(ctx, &api.Name{}, func(tx *fsm.Tx) error {
		sw := sweepRows{tx.View, r.GetName()}
		if err := sw.checkExists(); err != nil {
			return err
		}
		plan, err := s.planWithScoring(ctx, tx, sw.row(), r.GetScoring())
		if err != nil {
			return err
		}
		stored, err := s.engine.ArchiveRows(ctx, []*fsm.Row{{Key: sw.name, Value: plan}})
		if err != nil {
			return err
		}
		return editSweep(tx, sw.name, func(sw sweepRows, row *officerpc.Sweep) {
			row.ScoreRound++
			row.Plan, row.ForcedRound, row.ScoreRequested, row.Info.EndedAt = stored, row.ScoreRound, true, nil
			row.Info.RunsToScore = int32(len(sweep.ToScore(plan, row, sw.attempts())))
			sweep.CountRuns(row.Info, plan, row.Call, sw.attempts())
		})
	})
	if err != nil {
		return nil, err
	}
	return s.GetSweep(ctx, &api.Name{Name: r.GetName()})
}

func (s *service) planWithScoring(ctx context.Context, tx *fsm.Tx, row *officerpc.Sweep, more *api.Scoring) (*officerpc.Plan, error) {
	plan, err := s.planOf(ctx, row)
	if err != nil {
		return nil, err
	}
	if err := spec.CheckAddedMonitors(lists.Map(plan.GetSpec().GetCells(), (*api.CellSpec).GetFirm), more.GetMonitors()); err != nil {
		return nil, statusOf(err)
	}
	plan = proto.CloneOf(plan)
	var size spec.SweepSize
	for _, cell := range plan.GetSpec().GetCells() {
		cell.Firm, err = s.addScoring(&draft{firm: firm{tx.View, cell.GetFirm().GetName()}, tx: tx, imported: row.GetInfo().GetImported() != nil}, cell.GetFirm(), more, row.GetPrices())
		if moment := plan.GetMoments()[cell.GetFrom().GetDigest()]; err == nil && moment != nil {
			_, err = s.checkForkCell(ctx, cell, moment)
		}
		if err != nil {
			return nil, status.Errorf(status.Code(err), "%s%s", errorText(err), spec.InCell(plan.GetSpec().GetFactors(), cell.GetFactors()))
		}
		if err := size.Add(cell.GetFirm(), 0); err != nil {
			return nil, statusOf(err)
		}
	}
	plan.Scorings = sweep.NewPlan(plan.GetSpec(), plan.GetIds()).GetScorings()
	return plan, statusOf(spec.CheckJudgePrices(plan.GetSpec()))
}

// mayRescore reports whether a sweep starts scoring the runs that lack its present checks.
func mayRescore(row *officerpc.Sweep) bool {
	return row.GetInfo().GetState() == sweep.Running || row.GetScoreRequested()
}

// runsBeingScored returns the sweep's firms whose workers have stopped, and whose checks are still due.
func (sw sweepRows) runsBeingScored() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(sw.row().GetLive())), maps.Keys(sw.row().GetRescoring()))
	return lists.Filter(names, func(name string) bool { return firm{sw.view, name}.isBeingScored() })
}

func (f firm) isBeingScored() bool { return f.live() != nil && office.Ended(f) && !office.Finished(f) }

// stopChecks ends the checks that are due in those firms with an error, so that scoring them again runs those checks.
func (s *service) stopChecks(ctx context.Context, firms []string) error {
	for _, name := range firms {
		err := s.change(ctx, name, nil, func(d *draft) error {
			if !d.isBeingScored() {
				return nil
			}
			return d.apply(office.Cancel{})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// advanceScoring takes one step toward scoring each of the sweep's runs by its cell's checks, and reports whether there was one.
func (r *sweepRunner) advanceScoring(ctx context.Context) (stepped bool, err error) {
	row := r.row()
	finished := lists.Filter(slices.Sorted(maps.Keys(row.GetRescoring())), func(name string) bool { return firm{r.view, name}.live() == nil })
	if len(finished) > 0 {
		return true, r.edit(ctx, func(tx *fsm.Tx, row *officerpc.Sweep) {
			for _, name := range finished {
				r.editAttempt(tx, row.Rescoring[name], func(a *officerpc.Attempt) { sweep.NoteScores(a, firm{r.view, name}.summary()) })
				delete(row.Rescoring, name)
			}
			sweep.CountRuns(row.Info, r.plan, row.Call, sweepRows{tx.View, r.name}.attempts())
		})
	}
	if !mayRescore(row) || len(row.GetRescoring()) >= max(int(row.GetInfo().GetParallel()), minRescoring) {
		return false, nil
	}
	if due := sweep.ToScore(r.plan, row, r.attempts()); len(due) > 0 {
		return true, r.startRescoring(ctx, due[0], len(due)-1)
	}
	if len(row.GetRescoring()) == 0 && (row.GetScoreRequested() || row.GetInfo().GetRunsToScore() > 0) {
		return true, r.edit(ctx, func(tx *fsm.Tx, row *officerpc.Sweep) {
			row.ScoreRequested, row.Info.RunsToScore = false, 0
			endIfIdle(tx, row)
		})
	}
	return false, nil
}

// startRescoring gives an attempt's firm the checks of its cell. left is how many other runs still need that.
func (r *sweepRunner) startRescoring(ctx context.Context, a *officerpc.Attempt, left int) error {
	scoring := sweep.ScoringOf(r.plan, a.GetCell())
	return r.change(ctx, a.GetFirm(), nil, func(d *draft) error {
		if !r.unchangedIn(d.tx) {
			return nil
		}
		if err := r.unarchiveFirm(ctx, d); err != nil {
			return err
		}
		if err := d.apply(office.Rescore{Scoring: scoring}); err != nil {
			return err
		}
		return editSweep(d.tx, r.name, func(sw sweepRows, row *officerpc.Sweep) {
			if row.Rescoring == nil {
				row.Rescoring = map[string]string{}
			}
			row.Rescoring[a.GetFirm()], row.Info.RunsToScore = sw.key(a), int32(left)
			sw.editAttempt(d.tx, sw.key(a), func(a *officerpc.Attempt) {
				a.Rescoring, a.Scoring, a.ScoreRound = true, r.plan.GetScorings()[a.GetCell()], row.ScoreRound
			})
			sweep.CountRuns(row.Info, r.plan, row.Call, sw.attempts())
		})
	})
}
