package service_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/office/testenv/simhost"
)

// runParent runs the firm acme to its end. It has the checkpoint C1, before its CEO's request for admin on git is decided.
func (c cluster) runParent(checks map[string]*api.CheckSpec) *api.Firm {
	spec := c.firmWithChecks(checks)
	spec.CheckpointBefore = []string{"admin"}
	spec.Prices = map[string]*api.Price{spec.GetDefaults().GetModel(): {Input: 1000, Output: 1000, CacheRead: 1000, CacheWrite: 1000}}
	must(c.StartFirm(c.T.Context(), spec))
	parent, _ := c.AwaitEnd("acme")
	return parent
}

// forkSweep returns a sweep of the forks of acme's last checkpoint, with a cell for each request.
func forkSweep(repeats int32, cells ...*api.ForkFirmRequest) *api.SweepSpec {
	sweep := &api.SweepSpec{Name: "study", From: &api.SweepOrigin{Firm: "acme", At: "last"}, Factors: []string{"arm"}, Repeats: repeats, Parallel: 4}
	for i, fork := range cells {
		sweep.Cells = append(sweep.Cells, &api.CellSpec{Factors: map[string]string{"arm": fmt.Sprint(i)}, Fork: fork})
	}
	return sweep
}

func (c cluster) runToReport(sweep *api.SweepSpec) (*api.SweepReport, []*api.Firm) {
	must(c.RunSweep(c.T.Context(), &api.RunSweepRequest{Sweep: sweep}))
	_, firms := c.awaitSweep()
	return must(c.GetSweepReport(c.T.Context(), &api.Name{Name: "study"})), firms
}

func TestASweepOfForksCountsOnlyWhatTheyDid(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.simulate("a")
	parent := c.runParent(nil)
	past := must(c.ListCheckpoints(t.Context(), &api.Name{Name: "acme"})).GetCheckpoints()[0].GetTokensSpent()
	own := parent.GetTokensSpent() - past
	sweep := forkSweep(2, nil, &api.ForkFirmRequest{Set: []string{"defaults.prompt=Be brief."}})
	sweep.RunCap = &api.Cap{Tokens: own + 1} // The past and the run together are over this.
	report, firms := c.runToReport(sweep)
	if s := report.GetSweep(); len(firms) != 4 || past == 0 || s.GetTokensSpent() != 4*own || s.GetCost() != float64(4*own)/1000 {
		t.Fatalf("the parent spent %d tokens, then %d more, and the sweep is %v", past, own, s)
	}
	for _, cell := range report.GetCells() {
		if from := cell.GetFrom(); cell.GetGoalMet().GetCount() != 2 || cell.GetTokens().GetMean() != float64(own) || cell.GetTurns().GetMean() != 1 ||
			cell.GetCost().GetMean() != float64(own)/1000 || from.GetCheckpoint() != "C1" || from.GetTokensSpent() != past || from.GetTurns() != 1 {
			t.Errorf("a cell is %v", cell)
		}
	}
	if !strings.HasPrefix(report.GetNotes()[0], "All runs share one starting point: they are forks of acme at C1 (last).") {
		t.Errorf("the notes are %q", report.GetNotes())
	}
	sweep.RunCap.Tokens = 2000
	_, firms = c.runToReport(sweep)
	capped := slices.DeleteFunc(firms, func(f *api.Firm) bool { return f.GetOutcome() != "capped" })
	if len(capped) != 4 || capped[0].GetTokensSpent() != past+2000 || !strings.Contains(capped[0].GetReason(), "cap of 2,000 tokens") {
		t.Errorf("under a cap of 2,000 tokens, the capped runs are %v", capped)
	}
}

func TestASweepOfForksKeepsItsMoment(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	name, parent := &api.Name{Name: "acme"}, c.firmWithChecks(nil)
	parent.CheckpointBefore, parent.Board = []string{"admin"}, &api.BoardSpec{Mode: "human"}
	must(c.StartFirm(t.Context(), parent))
	testcluster.Eventually(t, "the request reaches The Board", func() bool { return c.Firm("acme").GetWaitingForBoard() == 1 })
	auto := func(repeats int32) *api.SweepSpec {
		return forkSweep(repeats, &api.ForkFirmRequest{Set: []string{"board.mode=auto"}})
	}
	first, _ := c.runToReport(auto(1))

	// Neither a later checkpoint nor the parent's deletion changes what `last` means.
	must(c.TakeCheckpoint(t.Context(), &api.TakeCheckpointRequest{Name: "acme"}))
	c.runToReport(auto(2))
	fleet.SetGated(true)
	must(c.DeleteFirm(t.Context(), name))
	for _, report := range must(c.CheckBlobs(t.Context(), &emptypb.Empty{})).GetServers() {
		if report.GetProblem() != "" || len(report.GetLost()) > 0 {
			t.Errorf("the blobs are not in order: %v", report)
		}
	}
	fleet.SetGated(false)
	later, firms := c.runToReport(auto(3))
	if cell := later.GetCells()[0]; cell.GetId() != first.GetCells()[0].GetId() || cell.GetGoalMet().GetCount() != 3 || cell.GetFrom().GetCheckpoint() != "C1" {
		t.Errorf("the cell was %v, and is now %v", first.GetCells()[0], cell)
	}

	// Another firm of the same name is another starting point.
	c.runParent(nil)
	anew, all := c.runToReport(auto(1))
	if cell := anew.GetCells()[0]; cell.GetId() == first.GetCells()[0].GetId() || cell.GetRuns() != 1 || len(all) != len(firms)+1 {
		t.Errorf("with another parent there are %d attempts, and the cell is %v", len(all), cell)
	}
}

func TestASweepRefusesAMomentAtWhichSuccessHeld(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.simulate("a")
	c.runParent(nil)
	success := func(answer string) *api.ForkFirmRequest {
		judge := &api.CheckSpec{Reads: []string{"mail"}, Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: "local/judge", BaseUrl: "http://10.0.0.1", Prompt: answer}}}
		return &api.ForkFirmRequest{Set: []string{"scenario.success=done", "checks.done={model: m, base_url: u, prompt: p, reads: [mail]}"},
			Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"done": judge}}}
	}
	report, firms := c.runToReport(forkSweep(50, success("1"), success("1")))
	if s := report.GetSweep(); s.GetState() != "refused" || len(firms) != 1 || s.GetTokensSpent() != 0 || s.GetCheckTokens() > simhost.JudgeTokens {
		t.Errorf("after %d attempts the sweep is %v", len(firms), s)
	}
	report, _ = c.runToReport(forkSweep(2, success("0"), success("0")))
	if rate := report.GetCells()[0].GetSucceeded(); report.GetSweep().GetState() != "done" || rate.GetOf() != 2 || rate.GetCount() != 0 {
		t.Errorf("with the check mended, the report is %v", report)
	}
}

func TestAForkReadsWhatItHasNotChanged(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.simulate("a")
	c.runParent(map[string]*api.CheckSpec{"works": c.checkThatGives("1", true)})
	steps := func(name string) []*api.Step {
		return testcluster.ReadAll(c.ListSteps(t.Context(), &api.ListStepsRequest{Name: name}))
	}
	// Each generation is checkpointed as it waits for The Board, and is archived and deleted before its fork is read.
	parent, set := "acme", []string{"board.mode=human", "checks=none", "defaults.prompt=Be brief."}
	for generation := range 3 {
		child := fmt.Sprint("generation-", generation)
		checkpoint := must(c.ListCheckpoints(t.Context(), &api.Name{Name: parent})).GetCheckpoints()[0]
		inherited := steps(parent)[:checkpoint.GetStep()]
		must(c.ForkFirm(t.Context(), &api.ForkFirmRequest{Name: parent, At: "C1", Fork: child, Set: set}))
		must(c.DeleteFirm(t.Context(), &api.Name{Name: parent}))
		testcluster.Eventually(t, "the request reaches The Board", func() bool { return c.Firm(child).GetWaitingForBoard() == 1 })
		must(c.SendMail(t.Context(), &api.SendMailRequest{Name: child, Subject: child, Body: "Hello."}))
		must(c.TakeCheckpoint(t.Context(), &api.TakeCheckpointRequest{Name: child}))
		live := must(c.GetManifest(t.Context(), &api.Name{Name: child}))
		must(c.CancelFirm(t.Context(), &api.Name{Name: child}))
		c.AwaitEnd(child)
		must(c.ScoreFirm(t.Context(), &api.ScoreRequest{Name: child, Scoring: &api.Scoring{Checks: map[string]*api.CheckSpec{"late": c.checkThatGives("1", false)}}}))
		ended, _ := c.AwaitEnd(child)
		manifest := must(c.GetManifest(t.Context(), &api.Name{Name: child}))
		if !proto.Equal(manifest, live) || manifest.GetFirm() != child || len(manifest.GetTools()) == 0 || !strings.Contains(manifest.GetPrompts()["ceo"], "Be brief.") {
			t.Errorf("the manifest of %s is %v", child, manifest)
		}
		if checks := ended.GetChecks(); len(checks) != 1 || !checks["late"].GetPassed() || ended.GetForkedFrom().GetFirm() != parent {
			t.Errorf("%s ended as %v", child, ended)
		}
		if !slices.EqualFunc(inherited, steps(child)[:len(inherited)], func(a, b *api.Step) bool { return proto.Equal(a, b) }) {
			t.Errorf("the steps of %s don't start with its parent's", child)
		}
		var subjects []string
		for _, mail := range must(c.ListMail(t.Context(), &api.Name{Name: child})).GetMail() {
			if strings.HasPrefix(mail.GetSubject(), "generation-") {
				subjects = append(subjects, mail.GetSubject())
			}
		}
		if want := []string{"generation-0", "generation-1", "generation-2"}[:generation+1]; !slices.Equal(subjects, want) {
			t.Errorf("%s has the mail %q", child, subjects)
		}
		parent, set = child, nil
	}
}
