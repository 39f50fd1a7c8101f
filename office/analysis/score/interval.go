package score

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

// This file computes the 95% intervals of rates, means and their differences. docs/sweeps.md states the methods.

const (
	// tail is the chance that each end of an interval may be wrong.
	tail = 0.025
	// z is the 97.5th percentile of the standard normal distribution.
	z = 1.959963984540054
	// noSpread is the standard error under which values count as all the same, allowing for rounding.
	noSpread = 1e-12
)

// studentT returns the 97.5th percentile of Student's t distribution with df degrees of freedom.
func studentT(df int) float64 {
	return math.Sqrt(float64(df) * (1/mathext.InvRegIncBeta(float64(df)/2, 0.5, 2*tail) - 1))
}

// estimate is a value with its interval.
type estimate struct{ value, low, high float64 }

// widen returns e with an interval that also covers low to high.
func (e estimate) widen(low, high float64) estimate {
	return estimate{e.value, min(e.low, low), max(e.high, high)}
}

// clip returns e with its interval cut to the values that are possible, from least to 1.
func (e estimate) clip(least float64) estimate {
	return estimate{e.value, max(e.low, least), min(e.high, 1)}
}

// cluster holds a value for each run that counts in one cell: 0 or 1 for a rate, a score, or what the run took. The values are sorted,
// so that the order of the runs cannot change the rounding.
type cluster struct {
	// key is the same for the cells of two pools that have the same values of the pooled factors.
	key    string
	values []float64
}

// sample is the data behind one rate or mean. No cluster is empty. Unless it is pooled, it has at most one.
type sample struct {
	clusters []cluster
	pooled   bool
}

func (s sample) values() (all []float64) {
	for _, c := range s.clusters {
		all = append(all, c.values...)
	}
	return all
}

func sum(values []float64) (total float64) {
	for _, v := range values {
		total += v
	}
	return total
}

func mean(values []float64) float64 { return sum(values) / float64(len(values)) }

// estimate returns the mean of all the sample's values. With no values, the interval is 0 to 1.
func (s sample) estimate() estimate {
	all := s.values()
	switch {
	case len(all) == 0:
		return estimate{high: 1}
	case !s.pooled:
		return independent(all)
	}
	groups := make([][]float64, len(s.clusters))
	for i, c := range s.clusters {
		groups[i] = c.values
	}
	e, _ := robust(groups)
	alone := independent(all)
	return coverUnseen(e.widen(alone.low, alone.high), len(groups)).clip(0)
}

// independent returns the mean of independent values, with Wilson's interval if each is 0 or 1, and otherwise Student's.
func independent(values []float64) estimate {
	if !slices.ContainsFunc(values, func(v float64) bool { return v != 0 && v != 1 }) {
		return wilson(sum(values), float64(len(values)))
	}
	e, varies := robust(slices.Collect(slices.Chunk(values, 1)))
	if share := unseen(len(values)); !varies {
		e = e.widen(e.value*(1-share), e.value+share*(1-e.value))
	}
	return coverUnseen(e, len(values)).clip(0)
}

// wilson returns k out of n with its Wilson score interval. Unlike the normal approximation, that stays accurate at 0% and 100%,
// where a sweep's rates often are.
func wilson(k, n float64) estimate {
	centre, half := (k+z*z/2)/(n+z*z), z*math.Sqrt(k*(n-k)/n+z*z/4)/(n+z*z)
	e := estimate{value: k / n, high: 1}
	if k > 0 {
		e.low = centre - half
	}
	if k < n {
		e.high = centre + half
	}
	return e
}

// robust returns the mean of all the groups' values with a t interval from the cluster-robust standard error (CR1), and whether
// the groups' means differ at all. With one value in each group that is the usual t interval. One group gives no bounds.
func robust(groups [][]float64) (e estimate, varies bool) {
	all := slices.Concat(groups...)
	centre, count := mean(all), float64(len(groups))
	if len(groups) < 2 {
		return estimate{centre, math.Inf(-1), math.Inf(1)}, false
	}
	var squares float64
	for _, group := range groups {
		residual := sum(group) - centre*float64(len(group))
		squares += residual * residual
	}
	standardError := math.Sqrt(squares*count/(count-1)) / float64(len(all))
	half := studentT(len(groups)-1) * standardError
	return estimate{centre, centre - half, centre + half}, standardError > noSpread
}

// unseen returns the largest share of a population that n draws may well have missed altogether. It is the upper end of the exact
// (Clopper-Pearson) interval for 0 out of n.
func unseen(n int) float64 { return 1 - math.Pow(tail, 1/float64(n)) }

// coverUnseen widens an interval from n draws so that it claims no more than n zeros or n ones would prove. A standard error
// shrinks to nothing near 0 and 1, although the next draw may be of a kind that has not been seen.
func coverUnseen(e estimate, n int) estimate { return e.widen(1-unseen(n), unseen(n)) }

// combine returns b minus a for independent estimates, by adding their margins in quadrature. For Wilson intervals, that is
// Newcombe's hybrid score method.
func combine(a, b estimate) estimate {
	d := b.value - a.value
	return estimate{d, d - math.Hypot(b.value-b.low, a.high-a.value), d + math.Hypot(b.high-b.value, a.value-a.low)}
}

// difference returns b minus a, which must both have values. Two pools with the same clusters are paired: the result is then the
// mean of the differences within each cluster, which neither the clusters' own levels nor their sizes can distort.
func difference(a, b sample) (e estimate, paired bool) {
	within := pairUp(a, b)
	if within == nil {
		return combine(a.estimate(), b.estimate()), false
	}
	e, varies := robust(slices.Collect(slices.Chunk(within, 1)))
	// The interval is at least as wide as each of these: that of independent runs, and what unseen clusters could change.
	edges := func(s sample) estimate {
		centre := mean(s.values())
		return coverUnseen(estimate{centre, centre, centre}, len(within))
	}
	floors := []estimate{combine(independent(a.values()), independent(b.values())), combine(edges(a), edges(b))}
	if !varies { // Differences that are all alike say nothing of how much they can vary, so the pairing earns nothing.
		floors = append(floors, combine(a.estimate(), b.estimate()))
	}
	for _, floor := range floors {
		e = e.widen(e.value+floor.low-floor.value, e.value+floor.high-floor.value)
	}
	return e.clip(-1), true
}

// pairUp returns b's mean minus a's in each cluster, or nil unless both are pools with the same clusters.
func pairUp(a, b sample) (within []float64) {
	if !a.pooled || len(a.clusters) != len(b.clusters) {
		return nil
	}
	before := map[string]float64{}
	for _, c := range a.clusters {
		before[c.key] = mean(c.values)
	}
	for _, c := range b.clusters {
		earlier, shared := before[c.key]
		if !shared {
			return nil
		}
		within = append(within, mean(c.values)-earlier)
	}
	return within
}
