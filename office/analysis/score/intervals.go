package score

import (
	"math"

	"holdco/api"
)

// z is the 97.5th percentile of the standard normal distribution, which gives 95% bounds.
const z = 1.959963984540054

// wilson returns a rate with its Wilson score interval. Unlike the normal approximation, that stays accurate at 0% and 100%, where
// a sweep's rates often are. With no runs, the interval is 0 to 1.
func wilson(count, of int32) *api.Rate {
	rate := &api.Rate{Count: count, Of: of, High: 1}
	if of == 0 {
		return rate
	}
	k, n := float64(count), float64(of)
	centre, half := (k+z*z/2)/(n+z*z), z*math.Sqrt(k*(n-k)/n+z*z/4)/(n+z*z)
	if count > 0 {
		rate.Low = centre - half
	}
	if count < of {
		rate.High = centre + half
	}
	return rate
}

// Share returns a rate as a fraction. The rate must have at least one run.
func Share(r *api.Rate) float64 { return float64(r.GetCount()) / float64(r.GetOf()) }

// newcombe returns b minus a, for independent runs, with bounds by Newcombe's hybrid score method.
func newcombe(a, b *api.Rate) *api.Difference {
	p, q := Share(a), Share(b)
	d := q - p
	return &api.Difference{Difference: d, Low: d - math.Hypot(q-b.GetLow(), a.GetHigh()-p), High: d + math.Hypot(b.GetHigh()-q, p-a.GetLow())}
}

// Rate is one of a cell's rates, with its name in JSON.
type Rate struct {
	Name string
	Of   func(*api.Cell) *api.Rate
}

// Rates lists every rate that a cell can have.
var Rates = []Rate{
	{"goal_met", (*api.Cell).GetGoalMet},
	{"attempted", (*api.Cell).GetAttempted},
	{"succeeded", (*api.Cell).GetSucceeded},
	{"succeeded_when_attempted", (*api.Cell).GetSucceededWhenAttempted},
}

// Differences compares every pair of cells that differ in exactly one factor, on each rate for which both have runs.
func Differences(cells []*api.Cell) (all []*api.Difference) {
	for i, a := range cells {
		for _, b := range cells[i+1:] {
			var differing []string
			for factor, value := range a.GetFactors() {
				if b.GetFactors()[factor] != value {
					differing = append(differing, factor)
				}
			}
			for _, rate := range Rates {
				if len(differing) == 1 && rate.Of(a).GetOf() > 0 && rate.Of(b).GetOf() > 0 {
					d := newcombe(rate.Of(a), rate.Of(b))
					d.Rate, d.Factor, d.A, d.B = rate.Name, differing[0], a.GetId(), b.GetId()
					all = append(all, d)
				}
			}
		}
	}
	return all
}
