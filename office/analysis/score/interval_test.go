package score

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// Each expected bound in this file is what the call beside it gave, in statsmodels 0.15.0 or SciPy 1.17.1.

func near(a, b float64) bool { return math.Abs(a-b) < 1e-9 }

func expect(t *testing.T, what string, got estimate, low, high float64) {
	t.Helper()
	if !near(got.low, low) || !near(got.high, high) {
		t.Errorf("%s: got %.10f to %.10f, want %.10f to %.10f", what, got.low, got.high, low, high)
	}
}

// hits returns the values of n runs, of which k count.
func hits(k, n int) []float64 {
	return slices.Concat(make([]float64, n-k), slices.Repeat([]float64{1}, k))
}

func outOf(n int, counts ...int) (groups [][]float64) {
	for _, k := range counts {
		groups = append(groups, hits(k, n))
	}
	return groups
}

func pooled(groups ...[]float64) sample {
	s := sample{pooled: true}
	for i, values := range groups {
		s.add(fmt.Sprint(i), slices.Clone(values))
	}
	return s
}

func alone(values []float64) sample { return sample{clusters: []cluster{{values: values}}} }

func TestBoundsOfCellsAgreeWithStatsmodels(t *testing.T) {
	// proportion_confint(count, of, method="wilson")
	for _, c := range []struct {
		count, of int
		low, high float64
	}{
		{0, 30, 0, 0.1135133932}, {30, 30, 0.8864866068, 1}, {1, 2, 0.0945312057, 0.9054687943},
		{81, 263, 0.2552885199, 0.3662095770}, {1, 29, 0.0061132143, 0.1717552188}, {0, 0, 0, 1},
	} {
		expect(t, fmt.Sprint(c.count, " of ", c.of), alone(hits(c.count, c.of)).estimate(), c.low, c.high)
	}
	// confint_proportions_2indep(count of b, runs of b, count of a, runs of a, method="newcomb")
	for i, c := range []struct {
		a, b      []float64
		low, high float64
	}{
		{hits(48, 80), hits(56, 70), 0.0524314724, 0.3338726540}, {hits(0, 29), hits(5, 56), -0.0381371479, 0.1925600139},
		{hits(0, 20), hits(0, 10), -0.1611251581, 0.2775327999}, {hits(0, 30), hits(30, 30), 0.8394678199, 1},
		{hits(9, 10), hits(3, 10), -0.8090179735, -0.1705227239},
	} {
		got, _ := difference(alone(c.a), alone(c.b))
		expect(t, fmt.Sprint("difference ", i), got, c.low, c.high)
	}
	// ttest_1samp(scores, 0).confidence_interval()
	expect(t, "a mean", independent([]float64{.2, .35, .5, .55, .9, .7, .65, .4}), 0.3470846559, 0.7154153441)
	// t.ppf(0.975, df)
	for df, want := range map[int]float64{1: 12.7062047362, 2: 4.3026527297, 9: 2.2621571628, 499: 1.964729391, 9999: 1.9602012636} {
		if got := studentT(df); !near(got, want) {
			t.Errorf("with %d degrees of freedom, t is %.10f", df, got)
		}
	}
}

var (
	ratesA  = outOf(10, 1, 9, 4, 7, 2, 8, 5, 3)
	ratesB  = outOf(10, 5, 10, 3, 10, 1, 10, 9, 2)
	scoresA = [][]float64{{.1, .2, .3}, {.8, .9}, {.5, .4, .6, .5}, {.7, .75}, {.2, .3, .25}, {.6, .65}}
	scoresB = [][]float64{{.9, .7}, {.6, .7, .5}, {.9, 1}, {.3, .4}, {.8, .7, .9}, {.5, .6}}
)

func TestBoundsOfPoolsAgreeWithStatsmodels(t *testing.T) {
	// OLS(values, ones).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True).conf_int()
	expect(t, "rates", pooled(ratesA...).estimate(), 0.2450436371, 0.7299563629)
	expect(t, "other rates", pooled(ratesB...).estimate(), 0.2973785274, 0.9526214726)
	expect(t, "unequal clusters", pooled(hits(2, 10), hits(18, 20), hits(1, 5), hits(7, 8), hits(0, 6), hits(12, 30)).estimate(), 0.1466464537, 0.8660117742)
	expect(t, "scores", pooled(scoresA...).estimate(), 0.2310669173, 0.7376830827)
	// ttest_rel(means of b's clusters, means of a's clusters).confidence_interval()
	rates, paired := difference(pooled(ratesA...), pooled(ratesB...))
	expect(t, "paired rates", rates, -0.0464110305, 0.3214110305)
	scores, _ := difference(pooled(scoresA...), pooled(scoresB...))
	expect(t, "paired scores", scores, -0.304721807, 0.604721807)
	if _, other := difference(pooled(ratesA...), pooled(ratesB[:7]...)); !paired || other {
		t.Errorf("with the same clusters, paired is %v; with others, %v", paired, other)
	}
}

func TestBoundsStayWideWhereAStandardErrorVanishes(t *testing.T) {
	// proportion_confint(0, clusters, method="beta"), and the same for all of them
	none, oneHit := outOf(30, make([]int, 10)...), outOf(30, append(make([]int, 9), 1)...)
	expect(t, "0% in 10 clusters", pooled(none...).estimate(), 0, 0.3084971078)
	expect(t, "one success in 10 clusters", pooled(oneHit...).estimate(), 0, 0.3084971078)
	expect(t, "0% in 2 clusters", pooled(outOf(500, 0, 0)...).estimate(), 0, 0.841886117)
	expect(t, "100% in 5 clusters", pooled(outOf(30, 30, 30, 30, 30, 30)...).estimate(), 0.4781762499, 1)
	expect(t, "50% in 2 clusters", pooled(outOf(500, 250, 250)...).estimate(), 1-0.841886117, 0.841886117)
	expect(t, "one cluster", pooled(hits(500, 1000)).estimate(), 0, 1)
	expect(t, "one score", independent([]float64{.5}), 0, 1)
	expect(t, "ten equal scores", independent(slices.Repeat([]float64{.5}, 10)), .5-0.3084971078/2, .5+0.3084971078/2)
	// proportion_confint(50, 100, method="wilson")
	expect(t, "50% in each of 10 clusters", pooled(outOf(10, slices.Repeat([]int{5}, 10)...)...).estimate(), 0.4038315304, 0.5961684696)

	same, _ := difference(pooled(none...), pooled(none...))
	expect(t, "0% in both pools", same, -0.3084971078, 0.3084971078)
	if almost, _ := difference(pooled(none...), pooled(oneHit...)); almost.low > -0.3 || almost.high < 0.3 {
		t.Errorf("one success narrows a difference to %v", almost)
	}
	single, _ := difference(pooled(hits(0, 30)), pooled(hits(30, 30)))
	expect(t, "a difference in one cluster", single, -1, 1)
}

// Each cluster draws its own true rate, so runs are far from independent. Intervals that took them to be would often miss.
func TestPooledBoundsCoverTheTruth(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	draw := func(p float64) (values []float64) {
		for range 20 {
			values = append(values, math.Floor(random.Float64()+p))
		}
		return values
	}
	for _, world := range []struct {
		name  string
		truth float64
		rate  func() float64
	}{
		{"even", 0.5, random.Float64},
		{"rarely open", 0.1, func() float64 { return math.Floor(random.Float64() + 0.1) }},
		{"skewed", 0.2, func() float64 { return math.Pow(random.Float64(), 4) }},
	} {
		for _, clusters := range []int{2, 5, 20} {
			const trials = 400
			var rates, differences int
			for range trials {
				var a, b [][]float64
				for range clusters {
					p := world.rate()
					a, b = append(a, draw(p)), append(b, draw(p/2))
				}
				if e := pooled(a...).estimate(); e.low <= world.truth && world.truth <= e.high {
					rates++
				}
				if e, _ := difference(pooled(a...), pooled(b...)); e.low <= -world.truth/2 && -world.truth/2 <= e.high {
					differences++
				}
			}
			if min(rates, differences) < trials*92/100 {
				t.Errorf("%s, with %d clusters: of %d intervals, %d cover the rate and %d the difference", world.name, clusters, trials, rates, differences)
			}
		}
	}
}
