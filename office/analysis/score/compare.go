package score

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/lists"
)

// This file pools cells, and compares cells or pools.

// MaxDifferences bounds a report's differences, whose number grows with the square of a factor's values, and with the checks.
const MaxDifferences = 60_000

// Pool returns a group for each combination of the factors that are not in across. Each of its cells is one cluster.
func Pool(cells []*Group, across []string, prices map[string]*api.Price) (pools []*Group) {
	byFactors := map[string]*Group{}
	for _, cell := range cells {
		kept := maps.Clone(cell.GetFactors())
		maps.DeleteFunc(kept, func(factor, _ string) bool { return slices.Contains(across, factor) })
		key := fmt.Sprintf("%q", kept)
		pool := byFactors[key]
		if pool == nil {
			pool = &Group{Cell: &api.Cell{Id: fmt.Sprint("p", len(pools)+1), Factors: kept, From: cell.GetFrom()}, pooled: true}
			byFactors[key], pools = pool, append(pools, pool)
		}
		if pool.GetFrom().GetDigest() != cell.GetFrom().GetDigest() {
			pool.From = nil
		}
		values := lists.Map(across, func(factor string) string { return cell.GetFactors()[factor] })
		pool.parts = append(pool.parts, part{key: fmt.Sprintf("%q", values), runs: cell.parts[0].runs})
		pool.Cells = append(pool.Cells, cell.GetId())
		pool.RunsMissing, pool.Retried, pool.ToRepeat = pool.RunsMissing+cell.RunsMissing, pool.Retried+cell.Retried, pool.ToRepeat+cell.ToRepeat
		if pool.Outcomes == nil {
			pool.Outcomes = map[string]int32{}
		}
		for outcome, n := range cell.GetOutcomes() {
			pool.Outcomes[outcome] += n
		}
	}
	for _, pool := range pools {
		outcomes := pool.Outcomes // The cells' outcomes include those of the runs that will be repeated.
		pool.score(prices)
		pool.Outcomes = outcomes
	}
	return pools
}

// Differences compares the pairs of groups that comparedPairs gives, on each rate and mean for which both have runs. It stops at
// MaxDifferences.
func Differences(groups []*Group, baseline map[string]string) (all []*api.Difference) {
	rates := Rates(lists.Map(groups, func(g *Group) *api.Cell { return g.Cell }))
	for _, pair := range comparedPairs(groups, baseline) {
		all = append(all, compare(pair.a, pair.b, pair.factor, rates)...)
		if len(all) >= MaxDifferences {
			return all[:MaxDifferences]
		}
	}
	return all
}

// groupPair is two groups that differ in one factor.
type groupPair struct {
	a, b   *Group
	factor string
}

// comparedPairs returns each pair of groups that differ in exactly one factor. With a baseline, it returns only the pairs in which
// a has the baseline's value of that factor.
func comparedPairs(groups []*Group, baseline map[string]string) (pairs []groupPair) {
	for i, first := range groups {
		for _, second := range groups[i+1:] {
			a, b := first, second
			factor, ok := onlyDifference(a.GetFactors(), b.GetFactors())
			if from, named := baseline[factor]; ok && len(baseline) > 0 {
				if b.GetFactors()[factor] == from {
					a, b = b, a
				}
				ok = named && a.GetFactors()[factor] == from
			}
			if ok {
				pairs = append(pairs, groupPair{a, b, factor})
			}
		}
	}
	return pairs
}

// onlyDifference returns the factor in which a and b differ, and whether there is exactly one.
func onlyDifference(a, b map[string]string) (only string, ok bool) {
	for factor, value := range a {
		if b[factor] != value {
			if ok {
				return "", false
			}
			only, ok = factor, true
		}
	}
	return only, ok
}

func compare(a, b *Group, factor string, rates []Rate) (all []*api.Difference) {
	between := func(name string) *api.Difference {
		e, paired := difference(a.samples[name], b.samples[name])
		return &api.Difference{Rate: name, Factor: factor, A: a.GetId(), B: b.GetId(), Difference: e.value, Low: e.low, High: e.high, Paired: paired}
	}
	for _, rate := range rates {
		from, to := rate.Of(a.Cell), rate.Of(b.Cell)
		if from.GetOf() == 0 || to.GetOf() == 0 {
			continue
		}
		d := between(rate.Name)
		d.AtLeast, d.AtMost = proto.Float64(to.GetAtLeast()-from.GetAtMost()), proto.Float64(to.GetAtMost()-from.GetAtLeast())
		all = append(all, d)
		if rate.Check != "" {
			all = append(all, between(rate.MeanName()))
		}
	}
	return all
}
