package sweep

import (
	"holdco/api"
	"holdco/office/analysis/score"
)

// Fleet sizes one run of a firm that has the given number of workers. It returns the run's sandboxes and the resources that they
// reserve, how many such runs (up to most) would fit on the ready hosts if those were empty, and the number of ready hosts.
type Fleet func(firm *api.FirmSpec, workers int, most int32) (sandboxes int32, reserved *api.Resources, fit, hosts int32)

// project estimates the tokens, cost and time of the missing runs from each cell's typical runs, and the hosts that the largest
// cell needs. It returns nil if no run is missing, or if a cell with missing runs has no typical run.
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

// addRuns adds to sum a number of runs that each have the spread s. If either is unknown (nil), so is the result.
func addRuns(sum *api.Estimate, s *api.Spread, runs int32) *api.Estimate {
	if sum == nil || s == nil {
		return nil
	}
	n := float64(runs)
	return &api.Estimate{Expected: sum.Expected + n*s.Mean, Low: sum.Low + n*s.Min, High: sum.High + n*s.Max}
}

// fitFleet raises p's sandboxes, resources and hosts to what parallel runs like firms need.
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
