package sweep

import (
	"holdco/api"
	"holdco/office/analysis/score"
)

// Fleet says what one run of a firm with so many workers reserves, how many such runs the ready hosts
// hold at once if they are empty, up to most, and how many hosts those are.
type Fleet func(firm *api.FirmSpec, workers int, most int32) (sandboxes int32, reserved *api.Resources, fit, hosts int32)

// project scales each cell's typical runs up to its missing ones. It sizes the fleet for the largest cell.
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

// addRuns counts in runs like those of s. A sum that lacks a part is no sum.
func addRuns(sum *api.Estimate, s *api.Spread, runs int32) *api.Estimate {
	if sum == nil || s == nil {
		return nil
	}
	n := float64(runs)
	return &api.Estimate{Expected: sum.Expected + n*s.Mean, Low: sum.Low + n*s.Min, High: sum.High + n*s.Max}
}

// fitFleet makes room in p for runs like these.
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
