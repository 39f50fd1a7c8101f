package service

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/officerpc"
	"holdco/office/service/sweep"
)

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
	// After a pilot or a cancellation, it is usual to change every cell and try again.
	if stopped := info.GetState() == sweep.Done || info.GetState() == sweep.Cancelled; stopped && shareTask(old.GetSpec(), plan.GetSpec()) {
		return nil
	}
	// An upgrade or a new image gives the same file new cell ids, so compare with the ids that the old plan would have now.
	if redrawn, err := s.planSweep(ctx, proto.CloneOf(old.GetSpec())); err == nil && sharesCell(redrawn) {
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
