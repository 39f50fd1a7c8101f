//go:build full

package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
)

// series holds the measurements of Holdco or of a baseline, one for each round of a benchmark.
type series struct {
	name   string
	values []float64
}

// side is one of the things being compared: Holdco or a baseline. measure runs one round.
type side struct {
	name    string
	measure func() float64
}

// interleave measures the sides in turn for a number of rounds, so that a change in the machine's load affects them alike. It
// returns each side's measurements.
func interleave(rounds int, sides ...side) []series {
	all, turns := make([]series, len(sides)), make([]func(), len(sides))
	for i, s := range sides {
		all[i].name = s.name
		turns[i] = func() { all[i].values = append(all[i].values, s.measure()) }
	}
	alternate(rounds, turns...)
	return all
}

// alternate calls every function once in each round, and rotates which goes first. Use it in place of interleave when one run
// yields several measurements, which the functions then store themselves.
func alternate(rounds int, turns ...func()) {
	for round := range rounds {
		for i := range turns {
			turns[(round+i)%len(turns)]()
		}
	}
}

// target is a performance goal: a bound on the ratio of Holdco's value to the baseline's. The zero value sets no goal, so the ratio
// is printed without a verdict.
type target struct {
	words string
	holds func(ratio float64) bool
}

func atLeast(bound float64) target {
	return target{fmt.Sprintf("at least %gx", bound), func(ratio float64) bool { return ratio >= bound }}
}

func atMost(bound float64) target {
	return target{fmt.Sprintf("at most %gx", bound), func(ratio float64) bool { return ratio <= bound }}
}

// report prints the median measurements of Holdco and of the baseline. It also prints the ratio between the two in each round, as a
// median and a range, and whether that meets the target.
func report(what, unit string, ours, baseline series, want target) {
	fmt.Print(comparison(what, unit, ours, baseline, want))
}

func comparison(what, unit string, ours, baseline series, want target) string {
	ratios := make([]float64, len(ours.values))
	for i, value := range ours.values {
		ratios[i] = value / baseline.values[i]
	}
	verdict := "no target"
	if want.holds != nil {
		verdict = "target " + want.words + map[bool]string{true: ": holds", false: ": MISSED"}[want.holds(median(ratios))]
	}
	text := what + "\n"
	for _, s := range []series{ours, baseline} {
		text += fmt.Sprintf("  %-28s %9s %s\n", s.name, figure(median(s.values)), unit)
	}
	return text + fmt.Sprintf("  %-28s %9sx (%s to %s over %d rounds); %s\n", "ratio",
		figure(median(ratios)), figure(slices.Min(ratios)), figure(slices.Max(ratios)), len(ratios), verdict)
}

// added returns a report line that says how much Holdco adds to the baseline's value, and whether that is less than under.
func added(ours, baseline series, unit string, under float64) string {
	differences := make([]float64, len(ours.values))
	for i, value := range ours.values {
		differences[i] = value - baseline.values[i]
	}
	return fmt.Sprintf("  %-28s %9s %s (%s to %s); target under %g %s: %s\n", "added", figure(median(differences)), unit, figure(slices.Min(differences)),
		figure(slices.Max(differences)), under, unit, map[bool]string{true: "holds", false: "MISSED"}[median(differences) < under])
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// figure formats a value with three significant digits, or with all of its digits before the point if it has more.
func figure(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

func TestComparisonPairsRounds(t *testing.T) {
	var clock float64
	tick := func() float64 { clock++; return clock }
	all := interleave(3, side{"ours", tick}, side{"theirs", tick}) // The first side measures 1, 4 and 5, and the second 2, 3 and 6.
	want := `Work
  ours                                 4 ms
  theirs                               3 ms
  ratio                            0.833x (0.5 to 1.33 over 3 rounds); target at least 1x: MISSED
`
	if got := comparison("Work", "ms", all[0], all[1], atLeast(1)); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if got, want := added(all[0], all[1], "ms", 1), "  added                               -1 ms (-1 to 1); target under 1 ms: holds\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
