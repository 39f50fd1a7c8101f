package service

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
	"holdco/office/spec"
	"holdco/server"
)

// This file holds what a sweep of forks does differently. Its plan refers to the checkpoints that it forks, so it doesn't need their firms.

// pinMoments finds the moment that each cell of a sweep of forks starts from, and sets the cell's from and its firm. It returns those moments
// by digest, or nil for any other sweep.
func (s *service) pinMoments(ctx context.Context, sweepSpec *api.SweepSpec) (map[string]*officerpc.Moment, error) {
	if !spec.HasForks(sweepSpec) {
		for _, cell := range sweepSpec.GetCells() {
			if cell != nil {
				cell.From = nil
			}
		}
		return nil, nil
	}
	if err := server.NeedLevel(s.newView(), "a sweep of forks"); err != nil {
		return nil, err
	}
	if err := spec.CheckForkSweep(sweepSpec); err != nil {
		return nil, statusOf(err)
	}
	var old *officerpc.Plan
	if row := (sweepRows{s.newView(), sweepSpec.GetName()}).row(); row != nil {
		var err error
		if old, err = s.planOf(ctx, row); err != nil {
			return nil, err
		}
	}
	moments, found := map[string]*officerpc.Moment{}, map[[2]string]*officerpc.Moment{}
	var size spec.SweepSize
	for _, cell := range sweepSpec.GetCells() {
		from := spec.OriginOfCell(sweepSpec, cell)
		asked := [2]string{from.GetFirm(), strings.ToLower(from.GetAt())}
		var err error
		if found[asked] == nil {
			if found[asked], err = s.momentFor(ctx, from, old); err != nil {
				return nil, status.Errorf(status.Code(err), "from: %s", errorText(err))
			}
		}
		if err = s.fillForkCell(ctx, cell, from, found[asked]); err == nil {
			err = size.Add(cell.GetFirm(), 0)
		}
		if err != nil {
			return nil, status.Errorf(status.Code(statusOf(err)), "%s%s", errorText(err), spec.InCell(sweepSpec.GetFactors(), cell.GetFactors()))
		}
		moments[cell.GetFrom().GetDigest()] = found[asked]
	}
	return moments, nil
}

// momentFor returns the moment that from names. If the sweep's old plan named it in the same words, they still mean what they did, though
// the firm may have a later checkpoint or have been deleted. Only another firm of that name gives them a new meaning.
func (s *service) momentFor(ctx context.Context, from *api.SweepOrigin, old *officerpc.Plan) (*officerpc.Moment, error) {
	earlier := lists.Find(old.GetSpec().GetCells(), func(cell *api.CellSpec) bool {
		return cell.GetFrom().GetFirm() == from.GetFirm() && strings.EqualFold(cell.GetFrom().GetAt(), from.GetAt())
	})
	pinned, at := old.GetMoments()[earlier.GetFrom().GetDigest()], from.GetAt()
	switch parent, err := s.findFirm(ctx, s.newView(), from.GetFirm()); {
	case pinned != nil && status.Code(err) == codes.NotFound:
		return pinned, nil
	case err != nil:
		return nil, err
	case pinned != nil && parent.isParentOf(pinned):
		at = pinned.GetCheckpoint().GetId()
	}
	return s.findMoment(ctx, from.GetFirm(), at)
}

func (s *service) fillForkCell(ctx context.Context, cell *api.CellSpec, from *api.SweepOrigin, moment *officerpc.Moment) error {
	past, err := s.openPast(ctx, moment.GetPast())
	if err != nil {
		return err
	}
	if cell.Firm, err = s.amendedSpec(ctx, past, cell.GetFork()); err != nil {
		return err
	}
	cell.Fork = &api.ForkFirmRequest{Set: cell.GetFork().GetSet()} // The files that it named are now in the firm's spec.
	checkpoint := moment.GetCheckpoint()
	cell.From = &api.SweepOrigin{Firm: from.GetFirm(), At: from.GetAt(), Checkpoint: checkpoint.GetId(), Caveats: checkpoint.GetCaveats(),
		Digest: moment.GetPast().GetCheckpoint().GetBlob().GetDigest(), Mode: spec.Mode(spec.ResolveScenario(cell.GetFirm()))}
	cell.From.TokensSpent, cell.From.Turns, cell.From.Seconds = office.UsedBy(past, checkpoint)
	return nil
}

// checkForkCell checks that a cell's changes fit its past, and that success had not held by then as far as can be told without a scorer.
// hadPulls says that the firm at that moment could have pull requests.
func (s *service) checkForkCell(ctx context.Context, cell *api.CellSpec, moment *officerpc.Moment) (hadPulls bool, err error) {
	past, err := s.openPast(ctx, moment.GetPast())
	if err != nil {
		return false, err
	}
	if _, err := office.Apply(past, office.Fork{Spec: cell.GetFirm(), Checkpoint: moment.GetCheckpoint()}, s.engine.Now()); err != nil {
		return false, statusOf(err)
	}
	return office.CanHavePullRequests(past), statusOf(office.CheckNoTargetHeld(past, moment.GetCheckpoint(), cell.GetFirm()))
}

// foundRun drafts the firm of one of a cell's runs.
func (r *sweepRunner) foundRun(ctx context.Context, d *draft, cell *api.CellSpec, firmSpec *api.FirmSpec, terms *api.RunTerms) error {
	if cell.GetFrom() == nil {
		return r.foundFirm(d, firmSpec, terms)
	}
	return r.foundFork(ctx, d, r.plan.GetMoments()[cell.GetFrom().GetDigest()], firmSpec, cell.GetFork().GetSet(), terms)
}

// mayStart reports whether a run may start now. While one run's success check is still looking at the checkpoint, no other with the same
// checkpoint and check starts, since that check may refuse them all.
func (r *sweepRunner) mayStart(next *officerpc.Attempt) bool {
	question := sweep.StartQuestion(r.plan, next.GetCell())
	if question == "" || r.answered[question] {
		return true
	}
	asking := false
	for _, a := range r.attempts() {
		switch _, live := r.row().GetLive()[a.GetFirm()]; {
		case a.GetCall() != r.row().GetCall() || sweep.StartQuestion(r.plan, a.GetCell()) != question:
		case live && (firm{r.view, a.GetFirm()}.live() == nil || office.AwaitsStartCheck(firm{r.view, a.GetFirm()})):
			asking = true
		case a.GetOutcome() != office.OutcomeNotStarted:
			r.answered[question] = true
			return true
		}
	}
	return !asking
}

// refusedRun returns the attempt, since the sweep's file was last run, whose success check passed before the fork. It is nil if there is none.
func (r *sweepRunner) refusedRun() *officerpc.Attempt {
	if len(r.plan.GetMoments()) == 0 {
		return nil
	}
	return lists.Find(r.attempts(), func(a *officerpc.Attempt) bool {
		return a.GetOutcome() == office.OutcomeNotStarted && a.GetCall() == r.row().GetCall()
	})
}

// endAsRefused ends a sweep because of refusedRun, once its other runs have ended.
func (r *sweepRunner) endAsRefused(ctx context.Context, refused *officerpc.Attempt) error {
	if len(r.row().GetLive())+len(r.row().GetRescoring()) > 0 {
		return nil
	}
	f, err := r.findFirm(ctx, r.newView(), refused.GetFirm())
	if err != nil {
		return err
	}
	return r.edit(ctx, func(tx *fsm.Tx, row *officerpc.Sweep) {
		row.Info.State, row.Info.Reason = sweep.Refused, cmp.Or(f.summary().GetReason(), office.AlreadyHeld)
		endIfIdle(tx, row)
	})
}

// isParentOf reports whether a moment is of this firm, and not of an earlier firm of the same name.
func (f firm) isParentOf(moment *officerpc.Moment) bool {
	return f.head() != nil && proto.Equal(f.summary().GetFoundedAt(), moment.GetFoundedAt())
}
