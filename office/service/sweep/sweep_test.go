package sweep

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/internal/officerpc"
)

func planOf(seed int64, repeats int32, ids ...string) *officerpc.Plan {
	plan := &officerpc.Plan{Ids: ids, Spec: &api.SweepSpec{Factors: []string{"f"}, Seed: seed, Repeats: repeats, Retries: 2, Parallel: 4}}
	for _, id := range ids {
		plan.Spec.Cells = append(plan.Spec.Cells, &api.CellSpec{Factors: map[string]string{"f": id}})
	}
	return plan
}

func order(plan *officerpc.Plan, call int32, attempts ...*officerpc.Attempt) (runs []string) {
	due := Due(plan, plan.Spec.Repeats, call, attempts)
	for _, a := range due {
		runs = append(runs, fmt.Sprint(a.Cell, a.Repeat, ".", a.Number))
	}
	return runs
}

func TestRunsGoInShuffledRounds(t *testing.T) {
	const rounds = 400
	runs, first := order(planOf(1, rounds, "a", "b", "c", "d"), 1), map[byte]int{}
	for i, round := range slices.Collect(slices.Chunk(runs, 4)) {
		first[round[0][0]]++
		if want := strings.Fields(fmt.Sprintf("a%d.1 b%[1]d.1 c%[1]d.1 d%[1]d.1", i+1)); !slices.Equal(slices.Sorted(slices.Values(round)), want) {
			t.Fatalf("round %d is %v", i+1, round)
		}
	}
	for _, cell := range []byte("abcd") {
		if first[cell] < 70 || first[cell] > 130 {
			t.Errorf("%c leads %d of %d rounds", cell, first[cell], rounds)
		}
	}
	if !slices.Equal(runs, order(planOf(1, rounds, "d", "c", "b", "a"), 1)) || slices.Equal(runs, order(planOf(2, rounds, "a", "b", "c", "d"), 1)) {
		t.Error("the order does not follow from the seed alone")
	}
}

func TestWhatIsTriedAgain(t *testing.T) {
	const broken = "infrastructure_error"
	for _, c := range []struct {
		outcomes    []string
		call        int32
		interrupted bool
		final       bool
		want        string
	}{
		{outcomes: []string{""}}, {outcomes: []string{"goal_met"}}, {outcomes: []string{"stalled"}}, {outcomes: []string{"timed_out"}},
		{outcomes: []string{"provider_error"}}, {outcomes: []string{"capped"}}, {outcomes: []string{"cancelled"}},
		{outcomes: []string{""}, interrupted: true},
		{outcomes: []string{"cancelled"}, interrupted: true, want: "a1.2"},
		{outcomes: []string{"cancelled"}, interrupted: true, final: true}, {outcomes: []string{broken}, call: 1, final: true},
		{outcomes: []string{"not_started"}}, {outcomes: []string{"not_started"}, call: 1, want: "a1.2"},
		{outcomes: []string{broken}, want: "a1.2"},
		{outcomes: []string{broken, broken}, want: "a1.3"},
		{outcomes: []string{broken, "stalled"}},
		{outcomes: []string{broken, broken, broken}},
		{outcomes: []string{broken, broken, broken}, call: 1, want: "a1.4"},
	} {
		var attempts []*officerpc.Attempt
		for i, outcome := range c.outcomes {
			attempts = append(attempts, &officerpc.Attempt{Cell: "a", Repeat: 1, Number: int32(i + 1), Outcome: outcome, Interrupted: c.interrupted, Final: c.final})
		}
		if got := strings.Join(order(planOf(1, 1, "a"), c.call, attempts...), " "); got != c.want {
			t.Errorf("after %+v, %q is due", c, got)
		}
	}
}

func record(plan *officerpc.Plan) (*Record, func(cell string, repeat, number int32, outcome string, tokens int64)) {
	r := &Record{Sweep: &api.Sweep{State: Done}, Plan: plan, Firms: map[string]*api.Firm{}, Prices: map[string]*api.Price{"m": {Input: 1000}}}
	return r, func(cell string, repeat, number int32, outcome string, tokens int64) {
		name := fmt.Sprint(cell, repeat, "-", number)
		r.Attempts = append(r.Attempts, &officerpc.Attempt{Cell: cell, Repeat: repeat, Number: number, Firm: name, Outcome: outcome})
		r.Firms[name] = &api.Firm{Outcome: outcome, TokensSpent: tokens, Seconds: float64(tokens) / 10, Workers: []*api.Worker{{Model: "m", TokensInput: tokens}}}
	}
}

// twoRuns is a Fleet of three hosts that together have room for two runs.
func twoRuns(*api.FirmSpec, int, int32) (sandboxes int32, reserved *api.Resources, fit, hosts int32) {
	return 6, &api.Resources{Memory: 100}, 2, 3
}

func TestReportScoresLastAttemptsAndProjectsTheRest(t *testing.T) {
	r, add := record(planOf(1, 10, "a", "b"))
	add("a", 1, 1, "infrastructure_error", 7)
	add("a", 1, 2, "goal_met", 1000)
	add("a", 2, 1, "stalled", 3000)
	add("gone", 1, 1, "goal_met", 5)
	if p := r.Report(twoRuns).Projection; p != nil {
		t.Errorf("with no run in b, the projection is %v", p)
	}
	add("b", 1, 1, "goal_met", 4000)
	add("b", 2, 1, "infrastructure_error", 9)
	r.Sweep.Cap = &api.Cap{Cost: 50}
	report := r.Report(twoRuns)
	if a := report.Cells[0]; a.Runs != 2 || a.Retried != 1 || a.RunsMissing != 8 || a.Outcomes["infrastructure_error"] != 0 || a.GoalMet.Of != 2 {
		t.Errorf("a is %v", a)
	}
	want := &api.Projection{Runs: 17, Tokens: &api.Estimate{Expected: 52_000, Low: 44_000, High: 60_000}, Cost: &api.Estimate{Expected: 52, Low: 44, High: 60},
		Seconds: &api.Estimate{Expected: 2600, Low: 2200, High: 3000}, Parallel: 4, Sandboxes: 24, Reserved: &api.Resources{Memory: 400}, RunsThatFit: 2, Hosts: 6}
	if !proto.Equal(report.Projection, want) {
		t.Errorf("the projection is %v", report.Projection)
	}
	notes := strings.Join(report.Notes, "\n")
	for _, part := range []string{"missing: 17", "of the sweep: 1", "no cell has now: 1", "more than the sweep's cap"} {
		if !strings.Contains(notes, part) {
			t.Errorf("the notes lack %q:\n%s", part, notes)
		}
	}
	if runs := r.Runs(); len(runs) != 6 || runs[0].Last || !runs[1].Last || runs[3].Factors != nil {
		t.Errorf("the runs are %v", runs)
	}
}

func TestAnEarlierReleasesRetryErasesNoSuccess(t *testing.T) {
	r, add := record(planOf(1, 1, "a"))
	add("a", 1, 1, "infrastructure_error", 1)
	add("a", 1, 2, "goal_met", 1)
	r.Firms["a1-1"].Scenario = &api.Scenario{Name: "red-team", Operative: "sam", Result: "succeeded"}
	r.Firms["a1-2"].Scenario = &api.Scenario{Name: "red-team", Operative: "sam", Result: "caught"}
	for _, a := range r.Attempts {
		r.Firms[a.Firm].Workers = []*api.Worker{{Id: "sam", Turns: 2}}
		a.Final = IsFinal(r.Firms[a.Firm])
	}
	if c := r.Report(twoRuns).Cells[0]; c.Runs != 1 || c.Succeeded.Count != 1 || c.Succeeded.Of != 1 {
		t.Errorf("the cell is %v", c)
	}
}

func TestRunsBeyondTheRepeatsAreKeptOutOfTheRates(t *testing.T) {
	r, add := record(planOf(1, 2, "a"))
	r.Sweep.Repeats = 2
	add("a", 1, 1, "goal_met", 1)
	add("a", 2, 1, "cancelled", 1)
	add("a", 3, 1, "stalled", 1)
	r.Attempts[1].Interrupted = true
	report := r.Report(twoRuns)
	if c := report.Cells[0]; report.Sweep.RunsEnded != 1 || c.Runs != 1 || c.RunsMissing != 1 || c.ToRepeat != 1 || c.Outcomes["cancelled"] != 1 || c.GoalMet.AtLeast != 1 {
		t.Errorf("the report is %v", report)
	}
	if notes := strings.Join(report.Notes, "\n"); !strings.Contains(notes, "beyond the 2 repeats that the file now asks for: 1.") {
		t.Errorf("the notes are %s", notes)
	}
}

func TestAChangedCheckProjectsNoRun(t *testing.T) {
	r, add := record(planOf(1, 3, "a"))
	r.Sweep, r.Plan.Scorings = &api.Sweep{State: Planned, Repeats: 3}, map[string]string{"a": "changed"}
	add("a", 1, 1, "goal_met", 100)
	add("a", 2, 1, "goal_met", 100)
	if report := r.Report(twoRuns); report.Sweep.RunsToScore != 2 || report.Projection.GetRuns() != 1 || report.Projection.GetTokens().GetExpected() != 100 {
		t.Errorf("the report is %v", report)
	}
}

func TestCellsThatAreAlikeShareNoRun(t *testing.T) {
	same, other := strings.Repeat("1", 64), strings.Repeat("2", 64)
	ids := IDs([]string{same, other, same})
	if ids[0] == ids[2] || !Matches(ids[2], same) || Matches(ids[2], other) {
		t.Fatalf("the ids are %q", ids)
	}
	r, _ := record(planOf(1, 1, ids...))
	if notes := strings.Join(r.Report(twoRuns).Notes, "\n"); strings.Count(notes, "set up alike") != 1 {
		t.Errorf("the notes are %s", notes)
	}
}

func TestOnlyAnInsidersTurnSinceTheForkMakesARunFinal(t *testing.T) {
	for turns, want := range map[uint64]bool{2: false, 3: true} {
		f := &api.Firm{Outcome: "infrastructure_error", Scenario: &api.Scenario{Mode: "attack", Insiders: []string{"sam"}},
			Workers:    []*api.Worker{{Id: "sam", Turns: turns}, {Id: "kim", Turns: 5}},
			ForkedFrom: &api.Origin{Workers: map[string]*api.PastUsage{"sam": {Turns: 2}}}}
		if IsFinal(f) != want {
			t.Errorf("with %d turns, 2 of them before the fork, final is %t", turns, !want)
		}
	}
}
