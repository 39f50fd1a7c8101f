package spec

import (
	"cmp"
	"slices"

	"holdco/api"
	"holdco/internal/yamlfile"
)

// This file checks a sweep whose runs are forks, as far as that can be done without the firms that it forks.

// HasForks reports whether a sweep's runs are forks.
func HasForks(sweep *api.SweepSpec) bool {
	return sweep.GetFrom() != nil || slices.ContainsFunc(sweep.GetCells(), func(cell *api.CellSpec) bool { return cell.GetFork() != nil })
}

// OriginOfCell returns the firm and the checkpoint that a cell's runs are forked from, or nil if they are no forks.
func OriginOfCell(sweep *api.SweepSpec, cell *api.CellSpec) *api.SweepOrigin {
	switch {
	case cell.GetFrom() != nil && cell.GetFirm() != nil:
		return cell.GetFrom()
	case sweep.GetFrom() == nil && cell.GetFork() == nil:
		return nil
	}
	return &api.SweepOrigin{Firm: cmp.Or(cell.GetFork().GetName(), sweep.GetFrom().GetFirm()), At: cmp.Or(cell.GetFork().GetAt(), sweep.GetFrom().GetAt())}
}

// CheckForkSweep is CheckSweep for a sweep of forks whose cells have no firms yet. It leaves out the checks that need those.
func CheckForkSweep(sweep *api.SweepSpec) error {
	return runChecks(sweep, checkCounts, checkFactors, checkOrigins, checkPool, checkBaseline, checkReach)
}

func checkOrigins(sweep *api.SweepSpec) error {
	for _, cell := range sweep.GetCells() {
		switch from, where := OriginOfCell(sweep, cell), InCell(sweep.GetFactors(), cell.GetFactors()); {
		case cell == nil || cell.GetFirm() != nil:
			return yamlfile.Fieldf("from", "takes the place of a firm, so no cell may have one; give a cell's changes as its fork%s", where)
		case from.GetFirm() == "":
			return yamlfile.Fieldf("from.firm", "name the firm to fork, as `holdco firm list` shows it%s", where)
		case !IsLabel(from.GetFirm(), 63):
			return yamlfile.Fieldf("from.firm", "%s is not the name of a firm; give one that `holdco firm list` shows, and not its file%s", yamlfile.Quote(from.GetFirm()), where)
		case from.GetAt() == "":
			return yamlfile.Fieldf("from.at", "name the checkpoint, such as C1, P1 or last; `holdco firm checkpoints %s` lists them%s", from.GetFirm(), where)
		}
	}
	return nil
}
