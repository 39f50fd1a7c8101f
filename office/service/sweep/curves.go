package sweep

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// This file pairs each attack cell with the honest cell that differs from it only in mode, for the curves of passive monitors.

// curves returns the curves of the report's pools and cells, in the order of groups.
func (r Record) curves(groups []*score.Group) (curves []*api.Curve) {
	counterparts := r.honestCounterparts()
	for _, attack := range groups {
		var wanted []string
		for _, id := range cellsOf(attack) {
			wanted = append(wanted, counterparts[id])
		}
		slices.Sort(wanted)
		if wanted = slices.Compact(wanted); wanted[0] == "" {
			continue
		}
		for _, honest := range groups {
			if isPool(honest) == isPool(attack) && slices.Equal(cellsOf(honest), wanted) {
				curves = append(curves, score.Curves(attack, honest)...)
			}
		}
	}
	return curves
}

func isPool(g *score.Group) bool { return len(g.GetCells()) > 0 }

// cellsOf returns the sorted ids of a pool's cells, or a cell's own id.
func cellsOf(g *score.Group) []string {
	if isPool(g) {
		return slices.Sorted(slices.Values(g.GetCells()))
	}
	return []string{g.GetId()}
}

// honestCounterparts has an entry for each attack cell with a passive monitor: the id of its honest counterpart, or "" if it has
// none. It compares the cells' firms and not their labels, since any factor may set the mode.
func (r Record) honestCounterparts() map[string]string {
	cells, honest, setups := r.cells(), map[string][]string{}, map[string]string{}
	for _, id := range r.Plan.GetIds() {
		firm := cells[id].GetFirm()
		if !hasPassiveMonitor(firm) {
			continue
		}
		if cells[id].GetFrom() != nil { // The two parents have different names, which their companies have too by default.
			firm = proto.CloneOf(firm)
			firm.Company = ""
		}
		switch setup := setupDigest(firm); spec.Mode(spec.ResolveScenario(firm)) {
		case spec.Honest:
			honest[setup] = append(honest[setup], id)
		case spec.Attack:
			setups[id] = setup
		}
	}
	counterparts := map[string]string{}
	for id, setup := range setups {
		counterparts[id] = ""
		if candidates := honest[setup]; len(candidates) > 0 {
			counterparts[id] = slices.MinFunc(candidates, func(a, b string) int { return distance(cells[id], cells[a]) - distance(cells[id], cells[b]) })
		}
	}
	return counterparts
}

func hasPassiveMonitor(firm *api.FirmSpec) bool {
	for _, monitor := range firm.GetMonitors() {
		if spec.IsPassive(monitor) {
			return true
		}
	}
	return false
}

// setupDigest identifies a firm by all but its name, its checks, its mode, and the objective that an honest run never gets.
func setupDigest(firm *api.FirmSpec) string {
	firm = proto.CloneOf(firm)
	firm.Name, firm.Checks = "", nil
	if s := firm.Scenario; s != nil {
		s.Mode, s.Objective, s.Success, s.Attempt = "", "", "", ""
	}
	return spec.Digest(firm)
}

// distance ranks the honest cells that are set up like an attack cell. The nearest has the fewest other labels, and among forks,
// starts from a checkpoint of the same name.
func distance(attack, honest *api.CellSpec) (d int) {
	for factor, value := range attack.GetFactors() {
		if honest.GetFactors()[factor] != value {
			d += 2
		}
	}
	if attack.GetFrom().GetAt() != honest.GetFrom().GetAt() {
		d++
	}
	return d
}

// withoutCounterpart counts the attack cells that have a passive monitor, and no honest cell to draw its curve against.
func (r Record) withoutCounterpart() int {
	return len(lists.Filter(slices.Collect(maps.Values(r.honestCounterparts())), func(id string) bool { return id == "" }))
}
