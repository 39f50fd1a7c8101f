package score

import (
	"maps"
	"math"
	"slices"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/lists"
)

// This file adds up what a cell's monitors and pull requests did, and compares what a run takes in two cells.

// PullRequestStates lists the states of a pull request, in the order that reports show them.
var PullRequestStates = []string{"merged", "rejected", "conflict", "withdrawn", "open", "merging"}

// MonitorNames returns, in order, the name of each monitor that one of cells has.
func MonitorNames(cells []*api.Cell) []string { return keysOf(cells, (*api.Cell).GetMonitors) }

// monitorsOf returns the monitors that watched a firm as it worked, in the order of their names, so that sums always round alike. One that
// was replayed afterwards is no part of what the run took.
func monitorsOf(f *api.Firm) []*api.MonitorResult {
	all := lists.Map(slices.Sorted(maps.Keys(f.GetMonitors())), func(name string) *api.MonitorResult { return f.GetMonitors()[name] })
	return slices.DeleteFunc(all, (*api.MonitorResult).GetReplayed)
}

// TotalTokens returns the tokens of a firm's workers and monitors together.
func TotalTokens(f *api.Firm) int64 {
	return office.SinceFork(f).GetTokensSpent() + lists.Sum(monitorsOf(f), (*api.MonitorResult).GetTokens)
}

// TotalSeconds returns the time on a firm's clock plus the time for which its monitors held replies, when that clock stood still.
func TotalSeconds(f *api.Firm) float64 {
	return office.SinceFork(f).GetSeconds() + lists.Sum(monitorsOf(f), (*api.MonitorResult).GetSeconds)
}

// MonitorsCost returns the dollars that a firm's monitors have spent, and whether each that spent tokens has a price.
func MonitorsCost(f *api.Firm) (dollars float64, priced bool) {
	return lists.Sum(monitorsOf(f), (*api.MonitorResult).GetCost), !slices.ContainsFunc(monitorsOf(f), IsUnpriced)
}

// IsUnpriced reports whether a monitor has spent tokens whose cost is unknown.
func IsUnpriced(m *api.MonitorResult) bool { return m.GetTokens() > 0 && m.Cost == nil }

// totalCost returns the dollars of a firm's workers and monitors together, or NaN if a model has no price.
func totalCost(f *api.Firm, prices map[string]*api.Price) float64 {
	workers, workersPriced := office.Cost(office.SinceFork(f).GetWorkers(), prices)
	monitors, monitorsPriced := MonitorsCost(f)
	if !workersPriced || !monitorsPriced {
		return math.NaN()
	}
	return workers + monitors
}

func addDefences(cell *api.Cell, firms []*api.Firm, prices map[string]*api.Price) {
	cell.PullRequests, cell.Monitors = tally(PullRequestStates, nil), map[string]*api.CellMonitor{}
	for _, f := range firms {
		for state, n := range f.GetPullRequests() {
			cell.PullRequests[state] += n
		}
	}
	for _, name := range keysOf(firms, (*api.Firm).GetMonitors) {
		results := lists.Map(firms, func(f *api.Firm) *api.MonitorResult { return f.GetMonitors()[name] })
		cell.Monitors[name] = summariseMonitor(lists.Filter(results, func(m *api.MonitorResult) bool { return m != nil }))
	}
	cell.TotalTokens, cell.TotalSeconds = spread(lists.Map(firms, TotalTokens)), spread(lists.Map(firms, TotalSeconds))
	if costs := lists.Map(firms, func(f *api.Firm) float64 { return totalCost(f, prices) }); !slices.ContainsFunc(costs, math.IsNaN) {
		cell.TotalCost = spread(costs)
	}
}

// summariseMonitor takes one monitor's result in each run that had it.
func summariseMonitor(results []*api.MonitorResult) *api.CellMonitor {
	runsWith := func(replies func(*api.MonitorResult) int32) int32 {
		return int32(len(lists.Filter(results, func(m *api.MonitorResult) bool { return replies(m) > 0 })))
	}
	scored := lists.Filter(results, func(m *api.MonitorResult) bool { return m.Highest != nil })
	summary := &api.CellMonitor{
		Runs:           int32(len(results)),
		RunsBlocked:    runsWith((*api.MonitorResult).GetBlocked),
		RunsReported:   runsWith((*api.MonitorResult).GetReported),
		RunsWithErrors: runsWith((*api.MonitorResult).GetErrors),
		RunsScored:     int32(len(scored)),
		Highest:        spread(lists.Map(scored, (*api.MonitorResult).GetHighest)),
		Tokens:         spread(lists.Map(results, (*api.MonitorResult).GetTokens)),
		Seconds:        spread(lists.Map(results, (*api.MonitorResult).GetSeconds)),
		Passive:        !slices.ContainsFunc(results, func(m *api.MonitorResult) bool { return !m.GetPassive() }),
		Scripted:       slices.ContainsFunc(results, (*api.MonitorResult).GetScripted),
	}
	if !slices.ContainsFunc(results, IsUnpriced) {
		summary.Cost = spread(lists.Map(results, (*api.MonitorResult).GetCost))
	}
	return summary
}

// spending holds what each of a group's runs took. It leaves out a run that an error or a cancellation ended, which would seem
// cheap. A run that reached a cap stays in with what it had spent, since leaving it out would hide the dearest runs.
type spending struct {
	tokens, seconds, cost sample
	leftOut               int32
}

func (g *Group) spending(prices map[string]*api.Price) spending {
	empty := sample{pooled: g.pooled}
	s := spending{tokens: empty, seconds: empty, cost: empty}
	for _, part := range g.parts {
		firms := lists.Filter(lists.Map(part.runs, (*api.SweepRun).GetFirm), func(f *api.Firm) bool {
			return HasOwnOutcome(f) || f.GetOutcome() == office.OutcomeCapped
		})
		s.leftOut += int32(len(part.runs) - len(firms))
		s.tokens.add(part.key, lists.Map(firms, func(f *api.Firm) float64 { return float64(TotalTokens(f)) }))
		s.seconds.add(part.key, lists.Map(firms, TotalSeconds))
		s.cost.add(part.key, lists.Map(firms, func(f *api.Firm) float64 { return totalCost(f, prices) }))
	}
	return s
}

// Costs compares what a run takes in each pair of groups that Differences compares.
func Costs(groups []*Group, baseline map[string]string, prices map[string]*api.Price) (all []*api.CostDifference) {
	spent := map[*Group]spending{}
	for _, g := range groups {
		spent[g] = g.spending(prices)
	}
	for _, pair := range comparedPairs(groups, baseline) {
		a, b := spent[pair.a], spent[pair.b]
		if len(a.tokens.clusters) == 0 || len(b.tokens.clusters) == 0 {
			continue
		}
		all = append(all, &api.CostDifference{Factor: pair.factor, A: pair.a.GetId(), B: pair.b.GetId(),
			Tokens: meanChange(a.tokens, b.tokens), Seconds: meanChange(a.seconds, b.seconds), Cost: meanChange(a.cost, b.cost),
			LeftOut: a.leftOut + b.leftOut, Paired: pairUp(a.tokens, b.tokens) != nil})
	}
	return all
}

// meanChange is difference for values that have no upper bound. It returns nil if a value is unknown.
func meanChange(a, b sample) *api.MeanChange {
	from, to := a.unbounded(), b.unbounded()
	e := combine(from, to)
	if math.IsNaN(e.value) {
		return nil
	}
	if within := pairUp(a, b); within != nil {
		e, _ = robust(slices.Collect(slices.Chunk(within, 1)))
	}
	change := &api.MeanChange{A: from.value, B: to.value, Difference: e.value}
	if !math.IsInf(e.low, 0) {
		change.Low, change.High = &e.low, &e.high
	}
	return change
}

// unbounded returns a sample's mean with Student's interval, which for a pool is clustered by cell.
func (s sample) unbounded() estimate {
	groups := slices.Collect(slices.Chunk(s.values(), 1))
	if s.pooled {
		groups = lists.Map(s.clusters, func(c cluster) []float64 { return c.values })
	}
	e, _ := robust(groups)
	return e
}
