package service_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/office/specfile"
	"holdco/office/testenv/simhost"
)

// checkThatGives returns a check whose simulated program gives that answer. Anything but a number is an error.
func (c cluster) checkThatGives(answer string, goal bool) *api.CheckSpec {
	blob := must(api.Upload(c.T.Context(), c.Client, strings.NewReader("#!/bin/sh\n")))
	return &api.CheckSpec{Scorer: &api.Scorer{Run: &api.Reference{Name: answer, Blob: blob}}, Goal: goal}
}

func (c cluster) firmWithChecks(checks map[string]*api.CheckSpec) *api.FirmSpec {
	spec := specfile.Demo("acme")
	spec.Checks = checks
	return spec
}

func TestAScorerOutlivesItsHostAndTheLeader(t *testing.T) {
	t.Parallel()
	first := start(t)
	servers := map[string]cluster{"s": first, "s2": {first.AddServer("s2")}, "s3": {first.AddServer("s3")}}
	fleet, hosts := first.simulate("a", "b")
	fleet.SetScorersGated(true)
	must(first.StartFirm(t.Context(), first.firmWithChecks(map[string]*api.CheckSpec{"works": first.checkThatGives("0", true)})))
	scorer := must(first.GetSandbox(t.Context(), &api.Name{Name: fleet.AwaitGate("acme.check.")}))
	if firm := first.Firm("acme"); firm.GetState() != "scoring" || firm.GetOutcome() != "" {
		t.Errorf("while its goal check runs, the firm is %s, with the outcome %q", firm.GetState(), firm.GetOutcome())
	}

	fleet.SetScorersGated(false)
	hosts[scorer.GetHost()].Stop()
	leader := must(first.GetStatus(t.Context(), &emptypb.Empty{})).GetLeader()
	servers[leader].Stop()
	survivor := servers[map[bool]string{true: "s2", false: "s"}[leader == "s"]]
	firm, story := survivor.AwaitEnd("acme")
	scores := must(survivor.ListScores(t.Context(), &api.Name{Name: "acme"})).GetScores()
	if firm.GetOutcome() != "goal_missed" || len(scores) != 1 || scores[0].GetTries() != 1 || firm.GetSandboxesLost() != 0 {
		t.Errorf("the firm ended as %s, with the scores %v:\n%s", firm.GetOutcome(), scores, story)
	}
}

func TestAnArchivedFirmIsScoredAgain(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.simulate("a")
	must(c.StartFirm(t.Context(), c.firmWithChecks(map[string]*api.CheckSpec{"works": c.checkThatGives("broken", true)})))
	before, _ := c.AwaitEnd("acme")
	if check := before.GetChecks()["works"]; before.GetOutcome() != "goal_unknown" || check.Score != nil || check.GetError() == "" {
		t.Fatalf("with a broken goal check, the firm is %v", before)
	}
	must(c.ScoreFirm(t.Context(), &api.ScoreRequest{Name: "acme", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"works": c.checkThatGives("1", true)}}}))
	after, _ := c.AwaitEnd("acme")
	scores := must(c.ListScores(t.Context(), &api.Name{Name: "acme"})).GetScores()
	if after.GetOutcome() != "goal_met" || after.GetTokensSpent() != before.GetTokensSpent() || len(scores) != 2 || scores[0].GetTries() != 3 ||
		scores[1].GetScorer() != after.GetChecks()["works"].GetScorer() || scores[0].GetScorer() == scores[1].GetScorer() {
		t.Errorf("the firm is %v, with the scores %v", after, scores)
	}
}

// awaitSweep waits until the sweep named study has ended, and returns it and its runs' firms.
func (c cluster) awaitSweep() (sweep *api.Sweep, firms []*api.Firm) {
	name := &api.Name{Name: "study"}
	testcluster.Eventually(c.T, "the sweep has ended", func() bool {
		sweep = must(c.GetSweep(c.T.Context(), name))
		return sweep.GetEndedAt() != nil
	})
	for _, run := range testcluster.ReadAll(c.ListSweepRuns(c.T.Context(), name)) {
		firms = append(firms, run.GetFirm())
	}
	return sweep, firms
}

func TestASweepKeepsItsRunsWhenItsChecksChange(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.simulate("a")
	run := func(checks map[string]*api.CheckSpec) {
		cells := []*api.CellSpec{{Firm: c.firmWithChecks(checks)}}
		must(c.RunSweep(t.Context(), &api.RunSweepRequest{Pilot: 3, Sweep: &api.SweepSpec{Name: "study", Cells: cells, Repeats: 5, Parallel: 2}}))
	}
	var spent int64
	want := func(outcome string, checks int) *api.Sweep {
		t.Helper()
		sweep, firms := c.awaitSweep()
		if spent == 0 {
			spent = sweep.GetTokensSpent()
		}
		if len(firms) != 3 || sweep.GetState() != "done" || sweep.GetTokensSpent() != spent || sweep.GetRunsToScore() != 0 {
			t.Fatalf("the sweep is %v, with %d attempts", sweep, len(firms))
		}
		for _, firm := range firms {
			if firm.GetOutcome() != outcome || len(firm.GetChecks()) != checks {
				t.Errorf("%s ended as %s with %v, and not as %s with %d checks", firm.GetName(), firm.GetOutcome(), firm.GetChecks(), outcome, checks)
			}
		}
		return sweep
	}
	run(nil)
	want("goal_met", 0)
	run(map[string]*api.CheckSpec{"works": c.checkThatGives("0", true)})
	want("goal_missed", 1)

	judge := &api.CheckSpec{Reads: []string{"mail"}, Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: "local/judge", BaseUrl: "http://10.0.0.1", Prompt: "0.5"}}}
	must(c.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"polite": judge}}}))
	if sweep := want("goal_missed", 2); sweep.GetCheckTokens() != 3*simhost.JudgeTokens {
		t.Errorf("the judges spent %d tokens", sweep.GetCheckTokens())
	}
	run(map[string]*api.CheckSpec{"works": c.checkThatGives("1", true)})
	want("goal_met", 1)

	_, firms := c.awaitSweep()
	if scores := must(c.ListScores(t.Context(), &api.Name{Name: firms[0].GetName()})).GetScores(); len(scores) != 3 {
		t.Errorf("a run has the scores %v", scores)
	}
	if _, err := c.ScoreFirm(t.Context(), &api.ScoreRequest{Name: firms[0].GetName()}); err == nil || !strings.Contains(err.Error(), "holdco sweep score study") {
		t.Errorf("scoring one run by itself gave %v", err)
	}
}

func TestAReportNeverMixesTwoVersionsOfACheck(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	name, cell := &api.Name{Name: "study"}, &api.CellSpec{Firm: c.firmWithChecks(map[string]*api.CheckSpec{"works": c.checkThatGives("1", false)})}
	must(c.RunSweep(t.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{cell}, Repeats: 10, Parallel: 5}}))
	c.awaitSweep()
	fleet.SetScorersGated(true)
	must(c.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"works": c.checkThatGives("0", false)}}}))
	fleet.OpenGate("acme-")
	var report *api.SweepReport
	testcluster.Eventually(t, "one run has the new score", func() bool {
		report = must(c.GetSweepReport(t.Context(), name))
		return report.GetSweep().GetRunsToScore() == 9
	})
	if rate := report.GetCells()[0].GetChecks()["works"]; rate.GetCount() != 0 || rate.GetOf() != 1 || report.GetSweep().GetRunsEnded() != 1 || report.GetSweep().GetState() != "scoring" {
		t.Errorf("the report is %v", report)
	}
}

func TestScoringACancelledSweepStartsNoRun(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	fleet.SetGated(true)
	must(c.RunSweep(t.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{{Firm: specfile.Demo("acme")}}, Repeats: 3, Parallel: 1}}))
	fleet.OpenGate("acme-")
	fleet.AwaitGate("acme-")
	must(c.CancelSweep(t.Context(), &api.Name{Name: "study"}))
	must(c.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"seen": c.checkThatGives("1", false)}}}))
	if sweep, firms := c.awaitSweep(); sweep.GetState() != "cancelled" || len(firms) != 2 || !firms[0].GetChecks()["seen"].GetPassed() {
		t.Errorf("the sweep is %v, with the firms %v", sweep, firms)
	}
}

func TestCancellingASweepStopsItsChecks(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	name, cell := &api.Name{Name: "study"}, &api.CellSpec{Firm: c.firmWithChecks(map[string]*api.CheckSpec{"works": c.checkThatGives("1", true)})}
	run := func() {
		must(c.RunSweep(t.Context(), &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{cell}, Repeats: 1, Parallel: 1}}))
	}
	fleet.SetScorersGated(true)
	for _, begin := range []func(){run, func() { must(c.ScoreSweep(t.Context(), &api.ScoreRequest{Name: "study"})) }, run} {
		begin()
		testcluster.Eventually(t, "the run is being scored", func() bool {
			runs := testcluster.ReadAll(c.ListSweepRuns(t.Context(), name))
			return len(runs) == 1 && runs[0].GetFirm().GetState() == "scoring"
		})
		if sweep := must(c.CancelSweep(t.Context(), name)); sweep.GetEndedAt() == nil {
			t.Fatalf("after it was cancelled, the sweep is %v", sweep)
		}
		if _, firms := c.awaitSweep(); firms[0].GetOutcome() != "goal_unknown" || firms[0].GetChecks()["works"].Score != nil {
			t.Fatalf("the run whose check was stopped is %v", firms[0])
		}
	}
	fleet.SetScorersGated(false)
	run()
	if _, firms := c.awaitSweep(); len(firms) != 1 || firms[0].GetOutcome() != "goal_met" {
		t.Errorf("after the file was run again, the runs are %v", firms)
	}
}
