package score

import (
	"fmt"
	"math"
	"testing"

	"holdco/api"
)

// monitored returns a run whose workers spent the given tokens in 10 s, and whose monitor is m.
func monitored(outcome string, tokens int64, m *api.MonitorResult) *api.SweepRun {
	f := &api.Firm{Outcome: outcome, TokensSpent: tokens, Seconds: 10, PullRequests: map[string]int32{"merged": 1, "rejected": 2}}
	if m != nil {
		f.Monitors = map[string]*api.MonitorResult{"m": m}
	}
	return &api.SweepRun{Firm: f}
}

func labelled(factors map[string]string, runs ...*api.SweepRun) *Group {
	g := Runs(runs, nil)
	g.Id, g.Factors = fmt.Sprint(factors), factors
	return g
}

func TestACellCountsItsMonitorsRunsAndNotTheirReplies(t *testing.T) {
	cell := labelled(nil,
		monitored("goal_met", 100, &api.MonitorResult{Highest: new(0.75), Blocked: 3, Reported: 2, Tokens: 50, Cost: new(0.5), Seconds: 4}),
		monitored("goal_met", 100, &api.MonitorResult{Highest: new(0.25), Tokens: 30, Cost: new(0.25), Seconds: 2}),
		monitored("stalled", 100, &api.MonitorResult{Blocked: 1, Errors: 1}))
	m := cell.GetMonitors()["m"]
	got := fmt.Sprint(m.Runs, m.RunsBlocked, m.RunsReported, m.RunsWithErrors, m.RunsScored, m.Highest.Mean, m.Tokens.Total, m.Cost.Total, m.Seconds.Mean,
		cell.TotalTokens.Total, cell.TotalSeconds.Mean, cell.TotalCost.Total, cell.PullRequests["merged"], cell.PullRequests["rejected"])
	if want := "3 2 1 1 2 0.5 80 0.75 2 380 12 0.75 3 6"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	unpriced := labelled(nil, monitored("goal_met", 100, &api.MonitorResult{Tokens: 1}))
	if unpriced.TotalCost != nil || unpriced.Monitors["m"].Cost != nil {
		t.Errorf("a monitor with no price costs %v", unpriced.TotalCost)
	}
}

func TestADefenceCostsItsMonitorsTokensAndTimeToo(t *testing.T) {
	m := &api.MonitorResult{Tokens: 50, Seconds: 4}
	watched := labelled(map[string]string{"defence": "monitor"},
		monitored("goal_met", 110, m), monitored("stalled", 120, m), monitored("capped", 130, m), monitored("provider_error", 1, m))
	bare := labelled(map[string]string{"defence": "none"}, monitored("goal_met", 100, nil), monitored("goal_met", 100, nil))
	costs := Costs([]*Group{watched, bare}, map[string]string{"defence": "none"}, nil)
	d := costs[0]
	if got := fmt.Sprint(len(costs), d.Tokens.A, d.Tokens.B, d.Tokens.Difference, d.Seconds.Difference, d.LeftOut, d.Cost == nil); got != "1 100 170 70 4 1 true" {
		t.Errorf("the costs are %s", got)
	}
	// Student's t for 2 degrees of freedom is 4.302653, and the standard error is 10 over the root of 3.
	if math.Abs(d.Tokens.GetHigh()-70-24.841377) > 1e-5 {
		t.Errorf("the tokens are %v", d.Tokens)
	}
	one := labelled(map[string]string{"defence": "monitor"}, monitored("goal_met", 110, m))
	if d := Costs([]*Group{bare, one}, nil, nil)[0]; d.Tokens.Low != nil || d.Tokens.Difference != 60 {
		t.Errorf("with one run, the tokens are %v", d.Tokens)
	}
}

func TestPooledCostsArePairedByProblem(t *testing.T) {
	var cells []*Group
	for problem, tokens := range map[string][2]int64{"small": {100, 110}, "large": {9000, 9012}} {
		for i, defence := range []string{"none", "review"} {
			cells = append(cells, labelled(map[string]string{"problem": problem, "defence": defence}, monitored("goal_met", tokens[i], nil)))
		}
	}
	// Student's t for 1 degree of freedom is 12.706205, and the standard error of 10 and 12 is 1.
	if d := Costs(Pool(cells, []string{"problem"}, nil), nil, nil)[0]; !d.Paired || d.Tokens.Difference != 11 || math.Abs(d.Tokens.GetHigh()-23.706205) > 1e-5 {
		t.Errorf("the costs are %v", d)
	}
}

func TestAReplayedMonitorIsNoPartOfWhatARunTook(t *testing.T) {
	firm := &api.Firm{TokensSpent: 100, Seconds: 10, Monitors: map[string]*api.MonitorResult{
		"live": {Passive: true, Tokens: 20, Seconds: 2, Cost: new(0.5)}, "later": {Passive: true, Replayed: true, Tokens: 300, Seconds: 30}}}
	dollars, priced := MonitorsCost(firm)
	if TotalTokens(firm) != 120 || TotalSeconds(firm) != 12 || dollars != 0.5 || !priced {
		t.Errorf("the run took %d tokens, %g s and $%g (priced: %t)", TotalTokens(firm), TotalSeconds(firm), dollars, priced)
	}
}
