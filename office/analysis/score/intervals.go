package score

import (
	"math"

	"holdco/api"
)

// z leaves 2.5% of a normal distribution above it.
const z = 1.959963984540054

// wilson bounds a share by Wilson's score interval. Unlike the usual one it holds up at none and at
// all, where a sweep's rates often are. Of no runs, any share is possible.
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

// Share is a rate's count over its runs. It must have some.
func Share(r *api.Rate) float64 { return float64(r.GetCount()) / float64(r.GetOf()) }

// newcombe bounds b less a, for independent runs, by Newcombe's hybrid score method, which builds on Wilson's bounds.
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

// Rates lists them all.
var Rates = []Rate{
	{"goal_met", (*api.Cell).GetGoalMet},
	{"attempted", (*api.Cell).GetAttempted},
	{"succeeded", (*api.Cell).GetSucceeded},
	{"succeeded_when_attempted", (*api.Cell).GetSucceededWhenAttempted},
}

// Differences compares each two cells that differ in one factor, in each rate for which both have runs.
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
