package sweep

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

// Record holds everything that a sweep's report is made from.
type Record struct {
	Sweep  *api.Sweep
	Plan   *officerpc.Plan
	Prices map[string]*api.Price
	// Call is how many times the sweep's file has been run.
	Call     int32
	Attempts []*officerpc.Attempt
	// Firms holds each attempt's firm, by name.
	Firms map[string]*api.Firm
}

// Repeats returns how many runs each cell should get: the number in the sweep's file, or fewer in a pilot (a small trial of the sweep).
func Repeats(s *api.Sweep) int32 { return min(s.GetRepeats(), cmp.Or(s.GetPilot(), s.GetRepeats())) }

// Outline returns the report of a sweep that has not run, filled in from its file alone.
func Outline(sweepSpec *api.SweepSpec, pilot int32) *api.SweepReport {
	s := &api.Sweep{Name: sweepSpec.GetName(), State: Planned, Cap: sweepSpec.GetCap(), Repeats: sweepSpec.GetRepeats(), Pilot: pilot, Parallel: sweepSpec.GetParallel(), Seed: sweepSpec.GetSeed()}
	s.RunsPlanned = Repeats(s) * int32(len(sweepSpec.GetCells()))
	report := &api.SweepReport{Sweep: s, Factors: sweepSpec.GetFactors(), Pool: sweepSpec.GetPool(), Baseline: sweepSpec.GetBaseline()}
	for _, c := range sweepSpec.GetCells() {
		s.Scripted = s.Scripted || c.GetFirm() != nil && slices.ContainsFunc(spec.Models(c.GetFirm()), func(m spec.Model) bool { return m.Provider == models.Playbook })
		cell := score.Cell(nil, nil)
		cell.Factors, cell.RunsMissing = c.GetFactors(), sweepSpec.GetRepeats()
		cell.From = spec.OriginOfCell(sweepSpec, c)
		report.Cells = append(report.Cells, cell)
	}
	report.Notes = originNotes(report.Cells)
	return report
}

// Runs lists the attempts, in the order of r.Attempts.
func (r Record) Runs() (runs []*api.SweepRun) {
	p, cells := newProgress(r.Plan, r.Call, r.Attempts), r.cells()
	for _, a := range r.Attempts {
		cell := cells[a.GetCell()]
		out := &api.SweepRun{Cell: a.GetCell(), Factors: cell.GetFactors(), Repeat: a.GetRepeat(), Attempt: a.GetNumber(), Firm: r.Firms[a.GetFirm()],
			Last: p.last[runOf(a)] == a, Upgraded: a.GetUpgraded(), Findings: a.Findings,
			Scored: cell != nil && a.GetRepeat() <= r.Plan.GetSpec().GetRepeats() && p.result(runOf(a)) == a}
		if cost, priced := office.Cost(office.SinceFork(out.GetFirm()).GetWorkers(), r.Prices); priced {
			out.Cost = &cost
		}
		runs = append(runs, out)
	}
	return runs
}

// cells returns the plan's cells by id.
func (r Record) cells() map[string]*api.CellSpec {
	cells := map[string]*api.CellSpec{}
	for i, id := range r.Plan.GetIds() {
		cells[id] = r.Plan.GetSpec().GetCells()[i]
	}
	return cells
}

// sorted holds a sweep's attempts by what the report does with them. The maps are by cell id.
type sorted struct {
	scored map[string][]*api.SweepRun
	// toRepeat holds the ended attempts whose runs need another, and replaced counts those that have had one.
	toRepeat map[string][]*api.SweepRun
	replaced map[string]int32
	// unscored counts the missing runs that lack only the scores of their cell's present checks.
	unscored map[string]int32
	// These count the unscored attempts that met two releases, and the runs that the sweep's file no longer asks for.
	upgraded, otherCells, beyondRepeats int
}

func (r Record) sortAttempts() sorted {
	s := sorted{scored: map[string][]*api.SweepRun{}, toRepeat: map[string][]*api.SweepRun{}, replaced: map[string]int32{}, unscored: map[string]int32{}}
	p, cells := newProgress(r.Plan, r.Call, r.Attempts), r.cells()
	for i, attempt := range r.Runs() {
		switch cell, of := attempt.GetCell(), runOf(r.Attempts[i]); {
		case attempt.GetScored():
			s.scored[cell] = append(s.scored[cell], attempt)
		case cells[cell] != nil && attempt.GetRepeat() <= r.Plan.GetSpec().GetRepeats() && p.ended(of) == r.Attempts[i]:
			s.unscored[cell]++
		case attempt.GetUpgraded():
			s.upgraded++
		case cells[cell] == nil || attempt.GetRepeat() > r.Plan.GetSpec().GetRepeats():
			if attempt.GetLast() && cells[cell] == nil {
				s.otherCells++
			} else if attempt.GetLast() {
				s.beyondRepeats++
			}
		case !attempt.GetLast() || p.ended(of) != nil:
			s.replaced[cell]++
		case p.needsAttempt(of):
			s.toRepeat[cell] = append(s.toRepeat[cell], attempt)
		}
	}
	return s
}

// Report scores each cell of the plan. It calls fleet only to estimate what the missing runs will need.
func (r Record) Report(fleet Fleet) *api.SweepReport {
	sweepSpec, attempts := r.Plan.GetSpec(), r.sortAttempts()
	report := &api.SweepReport{Sweep: proto.CloneOf(r.Sweep), Factors: sweepSpec.GetFactors(), Pool: sweepSpec.GetPool(), Baseline: sweepSpec.GetBaseline()}
	report.Sweep.Imported = nil
	CountRuns(report.Sweep, r.Plan, r.Call, r.Attempts)
	var groups []*score.Group
	typical := map[string][]*api.Firm{}
	for i, id := range r.Plan.GetIds() {
		cell := score.Runs(attempts.scored[id], r.Prices)
		cell.Id, cell.Factors, cell.Retried = id, sweepSpec.GetCells()[i].GetFactors(), attempts.replaced[id]
		cell.From = sweepSpec.GetCells()[i].GetFrom()
		cell.RunsMissing, cell.ToRepeat = sweepSpec.GetRepeats()-cell.GetRuns(), int32(len(attempts.toRepeat[id]))
		for _, attempt := range attempts.toRepeat[id] {
			cell.Outcomes[attempt.GetFirm().GetOutcome()]++
		}
		groups, report.Cells = append(groups, cell), append(report.Cells, cell.Cell)
	}
	for _, a := range r.Attempts {
		f := r.Firms[a.GetFirm()]
		if !a.GetInterrupted() && !a.GetUpgraded() && (score.HasOwnOutcome(f) || f.GetOutcome() == office.OutcomeCapped) {
			typical[a.GetCell()] = append(typical[a.GetCell()], f)
		}
	}
	compared := groups
	if len(sweepSpec.GetPool()) > 0 {
		compared = score.Pool(groups, sweepSpec.GetPool(), r.Prices)
		report.Pools = lists.Map(compared, func(pool *score.Group) *api.Cell { return pool.Cell })
		groups = slices.Concat(compared, groups)
	}
	report.Differences = score.Differences(compared, sweepSpec.GetBaseline())
	report.Costs = score.Costs(compared, sweepSpec.GetBaseline(), r.Prices)
	report.Curves = r.curves(groups)
	report.Projection = r.project(report.Cells, attempts.unscored, typical, fleet)
	if r.Sweep.GetState() == Planned { // The runs that would start are the missing ones, less exactly these.
		report.Sweep.RunsToScore = 0
		for _, n := range attempts.unscored {
			report.Sweep.RunsToScore += n
		}
	}
	report.Notes = r.notes(report, attempts)
	return report
}

// Fleet estimates what running a firm with the given number of workers takes. It returns one run's number of sandboxes and the
// resources that they reserve, how many runs (up to most) would fit on the ready hosts if those were empty, and the number of
// those hosts.
type Fleet func(firm *api.FirmSpec, workers int, most int32) (sandboxes int32, reserved *api.Resources, fit, hosts int32)

// project estimates the tokens, cost and time of the missing runs with their monitors, and the hosts that the largest cell needs. typical
// holds each cell's finished runs to estimate from. It returns nil if no run is missing, or if a cell with missing runs has no such run.
func (r Record) project(cells []*api.Cell, unscored map[string]int32, typical map[string][]*api.Firm, fleet Fleet) *api.Projection {
	p := &api.Projection{Tokens: &api.Estimate{}, Cost: &api.Estimate{}, Seconds: &api.Estimate{}}
	longest := &api.Spread{}
	toRun := func(cell *api.Cell) int32 { return cell.GetRunsMissing() - unscored[cell.GetId()] }
	for _, cell := range cells {
		if toRun(cell) == 0 {
			continue
		}
		sample := score.Cell(typical[cell.GetId()], r.Prices)
		if sample.GetRuns() == 0 {
			return nil
		}
		p.Runs += toRun(cell)
		p.Tokens, p.Seconds = addRuns(p.Tokens, sample.GetTotalTokens(), toRun(cell)), addRuns(p.Seconds, sample.GetTotalSeconds(), toRun(cell))
		p.Cost = addRuns(p.Cost, sample.GetTotalCost(), toRun(cell))
		took := sample.GetTotalSeconds()
		longest = &api.Spread{Mean: max(longest.Mean, took.GetMean()), Min: max(longest.Min, took.GetMin()), Max: max(longest.Max, took.GetMax())}
	}
	if p.Runs == 0 {
		return nil
	}
	p.Parallel = min(r.Plan.GetSpec().GetParallel(), p.Runs)
	p.RunsThatFit, p.Reserved = p.Parallel, &api.Resources{}
	for i, cell := range cells {
		if toRun(cell) > 0 {
			fitFleet(p, r.Plan.GetSpec().GetCells()[i].GetFirm(), typical[cell.GetId()], fleet)
		}
	}
	lanes, total := float64(max(p.RunsThatFit, 1)), p.Seconds
	p.Seconds = &api.Estimate{Expected: max(total.Expected/lanes, longest.Mean), Low: max(total.Low/lanes, longest.Min), High: max(total.High/lanes, longest.Max)}
	return p
}

// addRuns returns sum plus the estimate for more runs, given s, the mean and range for one run. It returns nil if sum or s is nil.
func addRuns(sum *api.Estimate, s *api.Spread, runs int32) *api.Estimate {
	if sum == nil || s == nil {
		return nil
	}
	n := float64(runs)
	return &api.Estimate{Expected: sum.Expected + n*s.Mean, Low: sum.Low + n*s.Min, High: sum.High + n*s.Max}
}

// fitFleet makes sure that p's sandboxes, resources and hosts suffice for p.Parallel runs of one cell at once. It assumes that
// each run has as many workers as the largest of firms, the cell's finished runs.
func fitFleet(p *api.Projection, spec *api.FirmSpec, firms []*api.Firm, fleet Fleet) {
	workers := 0
	for _, f := range firms {
		workers = max(workers, len(f.GetWorkers()))
	}
	sandboxes, one, fit, hosts := fleet(spec, workers, p.Parallel)
	p.Sandboxes, p.RunsThatFit = max(p.Sandboxes, sandboxes*p.Parallel), min(p.RunsThatFit, fit)
	n, all := int64(p.Parallel), p.Reserved
	all.Cpus, all.Memory, all.Disk = max(all.Cpus, one.GetCpus()*float64(n)), max(all.Memory, one.GetMemory()*n), max(all.Disk, one.GetDisk()*n)
	if fit > 0 {
		p.Hosts = max(p.Hosts, (p.Parallel*hosts+fit-1)/fit)
	}
}
