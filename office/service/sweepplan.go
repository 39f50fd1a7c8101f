package service

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/office/spec"
	"holdco/office/specfile"
	"holdco/scheduler"
	"holdco/server"
)

// RunSweep starts a sweep, or changes its plan. It first checks every cell as StartFirm would, so that a late run doesn't fail to start.
func (s sweepsAPI) RunSweep(ctx context.Context, r *api.RunSweepRequest) (*api.SweepReport, error) {
	if r.GetPilot() < 0 {
		return nil, status.Error(codes.InvalidArgument, "pilot is a number of runs in each cell, or 0 for the whole sweep")
	}
	if err := (sweepRows{s.newView(), r.GetSweep().GetName()}).checkNotImported(); err != nil {
		return nil, err
	}
	moments, err := s.pinMoments(ctx, r.GetSweep())
	if err != nil {
		return nil, err
	}
	plan, err := s.planSweep(ctx, r.GetSweep(), moments)
	if err != nil {
		return nil, err
	}
	name := plan.GetSpec().GetName()
	if r.GetDryRun() {
		sw, err := s.withRuns(ctx, sweepRows{s.newView(), name})
		if err != nil {
			return nil, err
		}
		row := sw.replan(plan, r.GetPilot())
		row.Info.State = sweep.Planned
		report := sw.record(row, plan).Report(sw.fleet)
		if err := s.checkMayReplace(ctx, sw.row(), plan); err != nil && !r.GetReplace() {
			report.Notes = append(report.Notes, "This file would be refused: "+errorText(err)+".")
		}
		return report, nil
	}
	stored, err := s.engine.ArchiveRows(ctx, []*fsm.Row{{Key: name, Value: plan}})
	if err != nil {
		return nil, err
	}
	err = s.engine.UpdateOnce(ctx, &api.Name{}, func(tx *fsm.Tx) error {
		sw, err := s.withRuns(ctx, sweepRows{tx.View, name})
		if err != nil {
			return err
		}
		if err := sw.checkNotImported(); err != nil {
			return err
		}
		if !r.GetReplace() {
			if err := s.checkMayReplace(ctx, sw.row(), plan); err != nil {
				return err
			}
		}
		row := sw.replan(plan, r.GetPilot())
		row.Plan, row.Info.State, row.Info.StartedAt = stored, sweep.Running, cmp.Or(sw.row().GetInfo().GetStartedAt(), timestamppb.New(tx.Now))
		tx.Put(name, sw.group(), row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.GetSweepReport(ctx, &api.Name{Name: name})
}

// planSweep checks that this cluster could run every cell of a sweep, and gives each cell its id. moments is from pinMoments.
func (s *service) planSweep(ctx context.Context, sweepSpec *api.SweepSpec, moments map[string]*officerpc.Moment) (*officerpc.Plan, error) {
	if err := spec.SharePrices(sweepSpec); err != nil {
		return nil, statusOf(err)
	}
	if err := spec.CheckSweep(sweepSpec); err != nil {
		return nil, statusOf(err)
	}
	var identities []string
	var load spec.SweepSize
	for _, cell := range sweepSpec.GetCells() {
		if err := load.Add(cell.GetFirm(), specfile.Weight(cell.GetFirm())); err != nil {
			return nil, statusOf(err)
		}
		moment := moments[cell.GetFrom().GetDigest()]
		var hadPulls bool
		var err error
		if moment == nil {
			err = s.checkSpec(ctx, cell.GetFirm())
		} else if err = specfile.Check(cell.GetFirm()); err == nil {
			hadPulls, err = s.checkForkCell(ctx, cell, moment)
		}
		if err == nil {
			// Set the company's name now. It would default to the firm's name, which differs in each run, and all runs must look
			// alike to workers.
			cell.Firm.Company, cell.Firm.KeepProduction = cmp.Or(cell.Firm.Company, cell.Firm.Name), &durationpb.Duration{}
			tx := s.engine.State().Begin(s.engine.Now()) // This transaction only computes the manifest, and is never committed.
			d := &draft{firm: firm{tx.View, cell.Firm.Name}, tx: tx}
			if _, err = s.checkRequirements(d, cell.Firm); err == nil && moment == nil {
				err = office.CheckStartingGrants(d.firm, cell.Firm)
			}
			if err == nil {
				err = s.storeManifest(d, cell.Firm, sweep.Terms(sweepSpec, cell), hadPulls)
			}
			identities = append(identities, d.manifest().GetIdentity())
		}
		if err != nil {
			return nil, status.Errorf(status.Code(statusOf(err)), "%s%s", errorText(err), spec.InCell(sweepSpec.GetFactors(), cell.GetFactors()))
		}
	}
	plan := sweep.NewPlan(sweepSpec, sweep.IDs(identities))
	plan.Moments = moments
	return plan, nil
}

// replan returns the sweep's row as it would be under a new plan, with the runs so far counted and priced again.
func (sw sweepRows) replan(plan *officerpc.Plan, pilot int32) *officerpc.Sweep {
	old, sweepSpec, attempts := sw.row(), plan.GetSpec(), sw.attempts()
	row := &officerpc.Sweep{Info: sweep.Outline(sweepSpec, pilot).GetSweep(), Call: old.GetCall() + 1, Live: old.GetLive(), Level: old.GetLevel(), Prices: map[string]*api.Price{},
		Telling: old.GetTelling() || old.GetInfo().GetState() == sweep.Paused}
	row.Rescoring, row.ScoreRound, row.ForcedRound = old.GetRescoring(), old.GetScoreRound()+1, old.GetForcedRound()
	row.CheckTokens, row.CheckCost, row.CheckUnpriced = old.GetCheckTokens(), old.GetCheckCost(), old.GetCheckUnpriced()
	row.MonitorTokens, row.MonitorCost, row.MonitorUnpriced = old.GetMonitorTokens(), old.GetMonitorCost(), old.GetMonitorUnpriced()
	row.Info.RunsToScore = int32(len(sweep.ToScore(plan, row, attempts)))
	maps.Copy(row.Prices, old.GetPrices())
	for _, cell := range sweepSpec.GetCells() {
		maps.Copy(row.Prices, sweep.Terms(sweepSpec, cell).GetPrices())
	}
	row.Unpriced = spec.UnpricedInSweep(sweepSpec, row.Prices) != ""
	for _, a := range attempts {
		f := firm{sw.view, a.GetFirm()}
		if _, priced := office.Cost(f.summary().GetWorkers(), row.Prices); !priced {
			row.Unpriced = true
		}
		if a.GetOutcome() != "" {
			addToSweepTotals(row, f)
		}
	}
	sweep.CountRuns(row.Info, plan, row.Call, attempts)
	return row
}

// addToSweepTotals adds what an archived firm spent to its sweep's totals.
func addToSweepTotals(row *officerpc.Sweep, f firm) {
	tokens, dollars := f.spent(row.GetPrices())
	row.Info.TokensSpent, row.Info.Cost = row.Info.TokensSpent+tokens, proto.Float64(row.Info.GetCost()+dollars)
	tokens, dollars = f.unreported(row.GetPrices())
	row.UnreportedTokens, row.UnreportedCost = row.UnreportedTokens+tokens, row.UnreportedCost+dollars
}

func (s *service) planOf(ctx context.Context, row *officerpc.Sweep) (*officerpc.Plan, error) {
	view, err := s.engine.OpenArchive(ctx, row.GetPlan())
	if err != nil {
		return nil, err
	}
	return fsm.Get[*officerpc.Plan](view, row.GetInfo().GetName()), nil
}

func (sw sweepRows) record(row *officerpc.Sweep, plan *officerpc.Plan) sweep.Record {
	r := sweep.Record{Sweep: sw.show(row), Plan: plan, Prices: row.GetPrices(), Call: row.GetCall(), Attempts: sw.attempts(), Firms: map[string]*api.Firm{}}
	for _, a := range r.Attempts {
		r.Firms[a.GetFirm()] = firm{sw.view, a.GetFirm()}.summary()
	}
	return r
}

func (s *service) recordOf(ctx context.Context, sw sweepRows) (sweep.Record, error) {
	if err := sw.checkExists(); err != nil {
		return sweep.Record{}, err
	}
	plan, err := s.planOf(ctx, sw.row())
	if err == nil {
		sw, err = s.withRuns(ctx, sw)
	}
	if err != nil {
		return sweep.Record{}, err
	}
	return sw.record(sw.row(), plan), nil
}

func (s sweepsAPI) GetSweepReport(ctx context.Context, r *api.Name) (*api.SweepReport, error) {
	sw := sweepRows{s.newView(), r.GetName()}
	record, err := s.recordOf(ctx, sw)
	if err != nil {
		return nil, err
	}
	return record.Report(sw.fleet), nil
}

func (s sweepsAPI) ListSweepRuns(r *api.Name, stream grpc.ServerStreamingServer[api.SweepRun]) error {
	record, err := s.recordOf(stream.Context(), sweepRows{s.newView(), r.GetName()})
	if err != nil {
		return err
	}
	for _, run := range record.Runs() {
		run.Firm.SiteUrl = s.siteURLOf(run.Firm)
		if err := stream.Send(run); err != nil {
			return err
		}
	}
	return nil
}

// fleet implements sweep.Fleet.
func (sw sweepRows) fleet(firmSpec *api.FirmSpec, workers int, most int32) (sandboxes int32, reserved *api.Resources, fit, hosts int32) {
	firmSpec = proto.CloneOf(firmSpec)
	firmSpec.ExpectedWorkers = max(firmSpec.ExpectedWorkers, int32(workers))
	profiles, room := spec.ExpectedProfiles(firmSpec), server.EmptyRoom(sw.view)
	run := firm{sw.view, firmSpec.GetName()}.trialSandboxes(firmSpec, profiles)
	for ; fit < most; fit++ {
		if fitted, _ := room.Take(run); fitted < len(run) {
			break
		}
	}
	return int32(len(run)), scheduler.Reserves(profiles), fit, int32(room.Hosts())
}

// checkMayReplace refuses a sweep file that has the name of an unfinished sweep but none of its cells, or that would remove the
// cap of a sweep under way. Such a file is most likely another person's.
func (s *service) checkMayReplace(ctx context.Context, row *officerpc.Sweep, plan *officerpc.Plan) error {
	info := row.GetInfo()
	if row == nil || info.GetState() == sweep.Done && sweep.Repeats(info) == info.GetRepeats() {
		return nil
	}
	if !sweep.Ended(info) && hasCap(info.GetCap()) && !hasCap(plan.GetSpec().GetCap()) {
		return status.Errorf(codes.AlreadyExists, "a sweep named %s is %s under a cap, and this file has none; give it `max_tokens` or `max_cost`, "+
			"or another name, or pass --replace to lift the cap", info.GetName(), info.GetState())
	}
	sharesCell := func(other *officerpc.Plan) bool {
		return slices.ContainsFunc(other.GetIds(), func(id string) bool { return slices.Contains(plan.GetIds(), id) })
	}
	old, err := s.planOf(ctx, row)
	if err != nil || sharesCell(old) {
		return err
	}
	// Allow all-new cells with the same task after a pilot or a cancellation: that is most likely the same user, trying other settings.
	if stopped := slices.Contains([]string{sweep.Done, sweep.Cancelled, sweep.Refused}, info.GetState()); stopped && shareTask(old.GetSpec(), plan.GetSpec()) {
		return nil
	}
	// An unchanged file gets new cell ids after an upgrade or a new image. So compute the old plan's ids afresh, and compare again.
	if redrawn, err := s.planSweep(ctx, proto.CloneOf(old.GetSpec()), old.GetMoments()); err == nil && sharesCell(redrawn) {
		return nil
	}
	return status.Errorf(codes.AlreadyExists, "a sweep named %s exists already, has not finished (it is %s, with %d of all its %d runs ended), and has none of this file's cells; "+
		"give this one another name, or pass --replace to have this file's cells and caps take the place of its own",
		info.GetName(), info.GetState(), info.GetRunsEnded(), int(info.GetRepeats())*len(old.GetIds()))
}

func shareTask(a, b *api.SweepSpec) bool {
	tasks := map[string]bool{}
	for _, cell := range a.GetCells() {
		tasks[cell.GetFirm().GetTask()] = true
	}
	return slices.ContainsFunc(b.GetCells(), func(cell *api.CellSpec) bool { return tasks[cell.GetFirm().GetTask()] })
}

func hasCap(limit *api.Cap) bool { return limit.GetTokens() > 0 || limit.GetCost() > 0 }
