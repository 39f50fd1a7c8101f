package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/server"
)

// A sweep pauses after maxErrorsInARow failed attempts, because broken hosts or a misspelt model would fail every run.
const maxErrorsInARow = 10

var errCellChanged = errors.New("an image has changed since the sweep's file was run, or an upgrade has changed prompts, tools or a harness, and runs from " +
	"before and after would share a cell; save the report of the runs so far and run the file again, which starts those cells anew, or put the image back and resume")

func unendedSweeps(view *fsm.View) (names []string) {
	for _, row := range fsm.List[*officerpc.Sweep](view, "") {
		if !sweep.Ended(row.GetInfo()) {
			names = append(names, row.GetInfo().GetName())
		}
	}
	return names
}

// sweepRunner advances a sweep one change at a time. Each change is decided from the rows alone, and a run's firm is committed
// together with its Attempt, so any leader can take over and no run starts twice.
type sweepRunner struct {
	*service
	sweepRows
	// plan caches the sweep's plan, which was read from the blob with the digest planDigest.
	plan       *officerpc.Plan
	planDigest string
	secrets    missingSecretCache
	// findings holds the counts of findings of the firms that are about to be recorded. A count that is unknown is nil.
	findings map[string]*int32
	// answered holds each sweep.StartQuestion of the plan that has let a run start.
	answered map[string]bool
}

func (s *service) runSweep(ctx context.Context, name string) {
	r := &sweepRunner{service: s}
	s.runLoop(ctx, time.Second, func(view *fsm.View) (bool, error) {
		r.sweepRows = sweepRows{view, name}
		return false, r.advance(ctx)
	}, "a sweep could not go on; trying again", "sweep", name)
}

func (r *sweepRunner) advance(ctx context.Context) (err error) {
	row := r.row()
	if row == nil || sweep.Ended(row.GetInfo()) {
		return nil
	}
	if digest := row.GetPlan().GetBlob().GetDigest(); digest != r.planDigest {
		if r.plan, err = r.planOf(ctx, row); err != nil {
			return err
		}
		r.planDigest, r.answered = digest, map[string]bool{}
	}
	live := slices.Sorted(maps.Keys(row.GetLive()))
	archived := lists.Filter(live, func(name string) bool { return firm{r.view, name}.live() == nil })
	switch state := row.GetInfo().GetState(); {
	case secretsChangeState(row, r.secrets.missingFor(r.sweepRows, r.plan, r.engine.Now())):
		return r.syncSweepSecrets(ctx, r.name, r.plan)
	case row.GetTelling():
		return r.propagateState(ctx, state, live)
	case len(archived) > 0:
		r.countFindings(ctx, archived)
		return r.edit(ctx, func(tx *fsm.Tx, row *officerpc.Sweep) { r.recordEndedRuns(tx, row, archived) })
	}
	if stepped, err := r.advanceScoring(ctx); stepped {
		return err
	}
	switch state := row.GetInfo().GetState(); {
	case state == sweep.Running && len(live) < int(row.GetInfo().GetParallel()):
		return r.startNextOrEnd(ctx)
	case hasStopped(row):
		return r.edit(ctx, endIfIdle)
	}
	return nil
}

// hasStopped reports whether a sweep starts no more runs, and none of its firms is running or being scored.
func hasStopped(row *officerpc.Sweep) bool {
	state := row.GetInfo().GetState()
	return state != sweep.Running && state != sweep.Paused && len(row.GetLive())+len(row.GetRescoring()) == 0
}

func endIfIdle(tx *fsm.Tx, row *officerpc.Sweep) {
	if hasStopped(row) {
		row.Info.EndedAt = timestamppb.New(tx.Now)
	}
}

// edit commits a change to the sweep's row, unless the row has changed since the runner read it. The loop then runs again.
func (r *sweepRunner) edit(ctx context.Context, edit func(*fsm.Tx, *officerpc.Sweep)) error {
	return r.engine.Update(ctx, func(tx *fsm.Tx) error {
		if !r.unchangedIn(tx) {
			return nil
		}
		return editSweep(tx, r.name, func(_ sweepRows, row *officerpc.Sweep) { edit(tx, row) })
	})
}

func (r *sweepRunner) unchangedIn(tx *fsm.Tx) bool {
	return sweepRows{tx.View, r.name}.row() == r.row()
}

// propagateState pauses, resumes or ends each of the sweep's firms to match the sweep's state.
func (r *sweepRunner) propagateState(ctx context.Context, state string, firms []string) error {
	for _, name := range firms {
		err := r.change(ctx, name, nil, func(d *draft) error {
			switch {
			case d.live() == nil || office.Ended(d.firm):
			case state == sweep.Running:
				return d.apply(office.Resume{})
			case state == sweep.Paused && d.missingSecret(d.tx.Now) != "": // syncFirmSecrets pauses this firm, and names the missing secret as the reason.
			case state == sweep.Paused:
				return d.apply(office.Pause{})
			case state == sweep.Capped:
				return d.interrupt(r.name, office.EndAsCapped{Reason: "its sweep reached its cap"})
			default:
				return d.interrupt(r.name, office.Cancel{})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return r.engine.Update(ctx, func(tx *fsm.Tx) error {
		return editSweep(tx, r.name, func(_ sweepRows, row *officerpc.Sweep) { row.Telling = row.Info.State != state })
	})
}

// interrupt ends a firm early because its sweep, called name, is ending. The run is tried again if the sweep's file is run
// again, unless the attempt is final.
func (d *draft) interrupt(name string, end office.Command) error {
	if err := d.apply(end); err != nil {
		return err
	}
	return editSweep(d.tx, name, func(sw sweepRows, row *officerpc.Sweep) {
		sw.editAttempt(d.tx, row.Live[d.name], func(a *officerpc.Attempt) { a.Interrupted = true })
	})
}

func (sw sweepRows) editAttempt(tx *fsm.Tx, key string, edit func(*officerpc.Attempt)) {
	a := proto.CloneOf(fsm.Get[*officerpc.Attempt](tx.View, key))
	edit(a)
	tx.Put(key, sw.group(), a)
}

// recordEndedRuns records the outcomes of archived firms, which can spend no more, and adds their spending to the sweep's totals.
func (r *sweepRunner) recordEndedRuns(tx *fsm.Tx, row *officerpc.Sweep, archived []string) {
	for _, name := range archived {
		f := firm{r.view, name}
		ended := f.summary()
		r.editAttempt(tx, row.Live[name], func(a *officerpc.Attempt) {
			sweep.NoteScores(a, ended)
			a.Final, a.Findings = sweep.IsFinal(ended), r.findings[name]
			if a.Outcome == office.OutcomeNotStarted && a.Call == row.Call && row.Info.State == sweep.Running && len(r.plan.GetMoments()) == 0 {
				setSweepState(row, sweep.Paused, name+" did not start: "+ended.GetReason()+" (mend that, and then run the sweep's file again)")
			}
		})
		addToSweepTotals(row, f)
		delete(row.Live, name)
		row.Errors++
		if ended.GetOutcome() != office.OutcomeInfrastructure && ended.GetOutcome() != office.OutcomeProvider {
			row.Errors = 0
		} else if row.Errors >= maxErrorsInARow && row.Info.State == sweep.Running {
			pauseForOperator(row, fmt.Sprintf("%d attempts in a row ended in an error, the last being %s: %s", maxErrorsInARow, name, ended.GetReason()))
		}
	}
	sweep.CountRuns(row.Info, r.plan, row.Call, sweepRows{tx.View, r.name}.attempts())
}

// pauseForOperator pauses a sweep until its operator resumes it.
func pauseForOperator(row *officerpc.Sweep, cause string) {
	setSweepState(row, sweep.Paused, cause+" (mend that, and then `holdco sweep resume "+row.Info.Name+"`)")
}

// startNextOrEnd starts the next run that is due. It ends the sweep if no run is left or the cap is reached.
func (r *sweepRunner) startNextOrEnd(ctx context.Context) error {
	if refused := r.refusedRun(); refused != nil {
		return r.endAsRefused(ctx, refused)
	}
	row := r.row()
	due := sweep.Due(r.plan, sweep.Repeats(row.GetInfo()), row.GetCall(), r.attempts())
	// Read the spending through a separate view. This loop wakes when a row read through r.view changes, and every model request spends.
	switch reached := (sweepRows{r.newView(), r.name}).capReached(); {
	case len(due) == 0 && len(row.GetLive())+len(row.GetRescoring()) > 0:
		return nil
	case len(due) == 0:
		return r.edit(ctx, func(tx *fsm.Tx, row *officerpc.Sweep) {
			row.Info.State, row.Info.EndedAt = sweep.Done, timestamppb.New(tx.Now)
		})
	case reached != "":
		return r.edit(ctx, func(_ *fsm.Tx, row *officerpc.Sweep) {
			setSweepState(row, sweep.Capped, "it reached its cap of "+reached+"; raise that, and run the file again")
		})
	case r.upgradeWaitReason(row) != "" || !r.mayStart(due[0]):
		return nil
	}
	err := r.startRun(ctx, due[0])
	if errors.Is(err, errCellChanged) {
		return r.edit(ctx, func(_ *fsm.Tx, row *officerpc.Sweep) { setSweepState(row, sweep.Paused, errCellChanged.Error()) })
	}
	if code := status.Code(err); code == codes.FailedPrecondition || code == codes.InvalidArgument {
		return r.edit(ctx, func(_ *fsm.Tx, row *officerpc.Sweep) { pauseForOperator(row, "a run could not start: "+errorText(err)) })
	}
	return err
}

// capReached describes the cap that a sweep has reached, or returns "". Under a cap on cost every cell has prices, so only runs
// from earlier versions of the sweep's file can lack a price. Those runs count as costing nothing.
func (sw sweepRows) capReached() string {
	row := sw.row()
	limit := row.GetInfo().GetCap()
	if !hasCap(limit) {
		return ""
	}
	tokens, dollars := sw.spent(row)
	tokens += row.GetUnreportedTokens() + row.GetCheckTokens() + row.GetMonitorTokens()
	dollars += row.GetUnreportedCost() + row.GetCheckCost() + row.GetMonitorCost()
	for name := range row.GetLive() {
		output, cost := firm{sw.view, name}.unreported(row.GetPrices())
		tokens, dollars = tokens+output, dollars+cost
	}
	return office.CapReached(limit, tokens, dollars)
}

func (r *sweepRunner) startRun(ctx context.Context, a *officerpc.Attempt) error {
	cell := r.plan.GetSpec().GetCells()[slices.Index(r.plan.GetIds(), a.GetCell())]
	spec, terms := proto.CloneOf(cell.GetFirm()), sweep.Terms(r.plan.GetSpec(), cell)
	terms.Cell, terms.Repeat, terms.Attempt = a.GetCell(), a.GetRepeat(), a.GetNumber()
	taken, err := r.takenNames(ctx, r.view)
	if err != nil {
		return err
	}
	for try := 0; a.Firm == "" || taken(a.Firm); try++ {
		a.Firm = sweep.FirmName(r.name, cell.GetFirm().GetName(), a, try)
	}
	spec.Name, a.Level = a.Firm, server.Level(r.view)
	a.Scoring, a.ScoreRound = r.plan.GetScorings()[a.GetCell()], r.row().GetScoreRound()
	return r.change(ctx, a.Firm, nil, func(d *draft) error {
		if !r.unchangedIn(d.tx) {
			return nil
		}
		if err := r.foundRun(ctx, d, cell, spec, terms); err != nil {
			return err
		}
		if !sweep.Matches(a.GetCell(), d.manifest().GetIdentity()) {
			return errCellChanged
		}
		return editSweep(d.tx, r.name, func(sw sweepRows, row *officerpc.Sweep) {
			earlier := fsm.Get[*officerpc.Attempt](d.view, sw.key(&officerpc.Attempt{Cell: a.Cell, Repeat: a.Repeat, Number: a.Number - 1}))
			if earlier.GetCall() != row.Call {
				row.Info.RunsStarted++
			}
			if row.Live == nil {
				row.Live = map[string]string{}
			}
			row.Live[a.Firm] = sw.key(a)
			d.tx.Put(sw.key(a), sw.group(), a)
		})
	})
}

// enforceSweepCap ends a firm that is about to make a model request, if its sweep has reached its cap. So a sweep overspends only
// by the requests that were already admitted.
func (d *draft) enforceSweepCap() (capped bool, err error) {
	name := office.SweepTerms(d.firm).GetSweep()
	if name == "" || office.Ended(d.firm) {
		return false, nil
	}
	reached := sweepRows{d.view, name}.capReached()
	if reached == "" {
		return false, nil
	}
	return true, d.interrupt(name, office.EndAsCapped{Reason: "its sweep reached its cap of " + reached})
}

// applyAndPauseSweep applies a command. If that pauses the firm because of a provider's errors, it pauses the firm's sweep too.
func (d *draft) applyAndPauseSweep(command office.Command) error {
	wasPaused := office.PausedBy(d.firm) != ""
	if err := d.apply(command); err != nil {
		return err
	}
	name := office.SweepTerms(d.firm).GetSweep()
	if wasPaused || office.PausedBy(d.firm) != office.PausedByProvider || name == "" {
		return nil
	}
	return editSweep(d.tx, name, func(_ sweepRows, row *officerpc.Sweep) {
		if row.Info.State == sweep.Running {
			pauseForOperator(row, d.name+" is paused: "+d.summary().GetReason())
		}
	})
}
