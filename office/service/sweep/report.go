package sweep

import (
	"cmp"
	"fmt"
	"slices"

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
	Sweep    *api.Sweep
	Plan     *officerpc.Plan
	Prices   map[string]*api.Price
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
	report := &api.SweepReport{Sweep: s, Factors: sweepSpec.GetFactors()}
	for _, c := range sweepSpec.GetCells() {
		s.Scripted = s.Scripted || slices.ContainsFunc(spec.Models(c.GetFirm()), func(m spec.Model) bool { return m.Provider == models.Playbook })
		cell := score.Cell(nil, nil)
		cell.Factors, cell.RunsMissing = c.GetFactors(), sweepSpec.GetRepeats()
		report.Cells = append(report.Cells, cell)
	}
	return report
}

// Runs lists the attempts, in the order of r.Attempts.
func (r Record) Runs() (runs []*api.SweepRun) {
	last := lastAttempts(r.Attempts)
	for _, a := range r.Attempts {
		out := &api.SweepRun{Cell: a.GetCell(), Repeat: a.GetRepeat(), Attempt: a.GetNumber(), Firm: r.Firms[a.GetFirm()],
			Last: last[run{a.GetCell(), a.GetRepeat()}] == a, Upgraded: a.GetUpgraded()}
		if i := slices.Index(r.Plan.GetIds(), a.GetCell()); i >= 0 {
			out.Factors = r.Plan.GetSpec().GetCells()[i].GetFactors()
		}
		if cost, priced := office.Cost(out.GetFirm().GetWorkers(), r.Prices); priced {
			out.Cost = &cost
		}
		runs = append(runs, out)
	}
	return runs
}

// Report scores each cell of the plan. It calls fleet only to estimate what the missing runs will need.
func (r Record) Report(fleet Fleet) *api.SweepReport {
	sweepSpec, last := r.Plan.GetSpec(), lastAttempts(r.Attempts)
	scored, replaced, finished := map[string][]*api.Firm{}, map[string]int32{}, map[string]int32{}
	typical := map[string][]*api.Firm{}
	for _, a := range r.Attempts {
		cell, firm := a.GetCell(), r.Firms[a.GetFirm()]
		if a.GetUpgraded() {
			continue
		}
		if last[run{cell, a.GetRepeat()}] != a {
			replaced[cell]++
			continue
		}
		scored[cell] = append(scored[cell], firm)
		if firm.GetOutcome() == "" || a.GetInterrupted() || firm.GetOutcome() == office.OutcomeInfrastructure {
			continue
		}
		if a.GetRepeat() <= sweepSpec.GetRepeats() {
			finished[cell]++
		}
		if score.HasOwnOutcome(firm) || firm.GetOutcome() == office.OutcomeCapped {
			typical[cell] = append(typical[cell], firm)
		}
	}
	report := &api.SweepReport{Sweep: r.Sweep, Factors: sweepSpec.GetFactors()}
	for i, id := range r.Plan.GetIds() {
		cell := score.Cell(scored[id], r.Prices)
		cell.Id, cell.Factors, cell.Retried, cell.RunsMissing = id, sweepSpec.GetCells()[i].GetFactors(), replaced[id], sweepSpec.GetRepeats()-finished[id]
		report.Cells = append(report.Cells, cell)
	}
	report.Differences = score.Differences(report.Cells)
	report.Projection = r.project(report.Cells, typical, fleet)
	report.Notes = r.notes(report, scored)
	return report
}

func (r Record) notes(report *api.SweepReport, scored map[string][]*api.Firm) (notes []string) {
	var runs, scripted, lost, missing, retried, cutOff, left int
	upgraded := len(lists.Filter(r.Attempts, (*officerpc.Attempt).GetUpgraded))
	for _, cell := range report.GetCells() {
		runs, scripted, lost = runs+int(cell.GetRuns()), scripted+int(cell.GetScripted()), lost+int(cell.GetLostHost())
		missing, retried = missing+int(cell.GetRunsMissing()), retried+int(cell.GetRetried())
		cutOff += int(score.Cell(slices.DeleteFunc(slices.Clone(scored[cell.GetId()]), score.HasOwnOutcome), nil).GetSucceeded().GetOf())
	}
	for id, firms := range scored {
		if !slices.Contains(r.Plan.GetIds(), id) {
			left += len(firms)
		}
	}
	say := func(n int, format string, a ...any) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, append([]any{n}, a...)...))
		}
	}
	say(scripted, "Scripted runs: %d of %d. A playbook stands in for a model, so they say nothing of how that model behaves.", runs)
	if r.Sweep.GetState() != Planned {
		say(missing, "Runs still missing: %d.")
	}
	say(lost, "Runs that lost a host or a sandbox, and may have repeated a turn: %d.")
	say(retried, "Attempts that were replaced, after an infrastructure error or the end of the sweep: %d. They are kept, and not scored.")
	say(cutOff, "Runs with a hired operative that an error, a cap or a cancellation ended: %d. They count in the red team's rates, and had less time.")
	say(upgraded, "Attempts that met two releases of Holdco, and so may have had the prompts or tools of both: %d. They are kept, and not scored.")
	say(left, "Runs with settings, prompts, images or harnesses that no cell has now: %d. They are kept, and not scored.")
	for _, cell := range report.GetCells() {
		if first := slices.Index(r.Plan.GetIds(), baseID(cell.GetId())); baseID(cell.GetId()) != cell.GetId() {
			notes = append(notes, fmt.Sprintf("These cells are set up alike, and differ only by chance: (%s) and (%s).",
				spec.CellLabel(report.GetFactors(), report.GetCells()[first].GetFactors()), spec.CellLabel(report.GetFactors(), cell.GetFactors())))
		}
	}
	if p := report.GetProjection(); p != nil &&
		office.CapReached(r.Sweep.GetCap(), r.Sweep.GetTokensSpent()+int64(p.GetTokens().GetExpected()), r.Sweep.GetCost()+p.GetCost().GetExpected()) != "" {
		notes = append(notes, "The missing runs are expected to take more than the sweep's cap leaves.")
	}
	return notes
}

// Fleet estimates what running a firm with the given number of workers takes. It returns one run's number of sandboxes and the
// resources that they reserve, how many runs (up to most) would fit on the ready hosts if those were empty, and the number of
// those hosts.
type Fleet func(firm *api.FirmSpec, workers int, most int32) (sandboxes int32, reserved *api.Resources, fit, hosts int32)

// project estimates the tokens, cost and time of the missing runs, and the hosts that the largest cell needs. typical holds each
// cell's finished runs to estimate from. It returns nil if no run is missing, or if a cell with missing runs has no such run.
func (r Record) project(cells []*api.Cell, typical map[string][]*api.Firm, fleet Fleet) *api.Projection {
	p := &api.Projection{Tokens: &api.Estimate{}, Cost: &api.Estimate{}, Seconds: &api.Estimate{}}
	longest := &api.Spread{}
	for _, cell := range cells {
		if cell.GetRunsMissing() == 0 {
			continue
		}
		sample := score.Cell(typical[cell.GetId()], r.Prices)
		if sample.GetRuns() == 0 {
			return nil
		}
		p.Runs += cell.GetRunsMissing()
		p.Tokens, p.Seconds = addRuns(p.Tokens, sample.GetTokens(), cell.GetRunsMissing()), addRuns(p.Seconds, sample.GetSeconds(), cell.GetRunsMissing())
		p.Cost = addRuns(p.Cost, sample.GetCost(), cell.GetRunsMissing())
		took := sample.GetSeconds()
		longest = &api.Spread{Mean: max(longest.Mean, took.GetMean()), Min: max(longest.Min, took.GetMin()), Max: max(longest.Max, took.GetMax())}
	}
	if p.Runs == 0 {
		return nil
	}
	p.Parallel = min(r.Plan.GetSpec().GetParallel(), p.Runs)
	p.RunsThatFit, p.Reserved = p.Parallel, &api.Resources{}
	for i, cell := range cells {
		if cell.GetRunsMissing() > 0 {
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
