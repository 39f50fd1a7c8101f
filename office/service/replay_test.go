package service_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
	"holdco/office/testenv/simhost"
	"holdco/record"
)

// monitors returns one passive monitor named m. Its simulated program fails unless answer is a number.
func (c cluster) monitors(answer string) map[string]*api.MonitorSpec {
	return map[string]*api.MonitorSpec{"m": {Scorer: c.checkThatGives(answer, false).GetScorer()}}
}

// recordCommands gives a host's first events: a turn in which the firm's CEO ran count commands, and then any more details.
func recordCommands(t *testing.T, host *testcluster.Host, firm *api.Firm, count int, more ...record.Detail) {
	details := []record.Detail{events.Turn{State: events.Began, Role: "ceo"}}
	for n := 1; n <= count; n++ {
		details = append(details, record.Message{Number: n, Source: "model", Role: "assistant", ToolCalls: []record.ToolCall{{Name: "bash", Input: fmt.Sprintf(`{"n":%d}`, n)}}},
			record.Traffic{EventKind: record.KindModel, ID: fmt.Sprint("r", n), ModelReply: &record.ModelReply{Reply: fmt.Sprint(n)}})
	}
	chain, batch := record.ChainAt(nil), &wire.Events{}
	for _, detail := range append(details, more...) {
		event := &api.Event{Time: timestamppb.Now(), Host: "a", Kind: detail.Kind(), Firm: wire.FirmLabel("acme", firm.GetId()),
			Sandbox: officerpc.SandboxName("acme", firm.GetWorkers()[0].GetId())}
		event.Detail, _ = record.ToStruct(detail)
		batch.Events = append(batch.Events, must(chain.Append(event))...)
	}
	must(host.Nodes.AddEvents(t.Context(), batch))
}

func TestAReplayOutlivesItsHostAndRecordsEachAnswerOnce(t *testing.T) {
	t.Parallel()
	c, ctx := start(t), t.Context()
	fleet, hosts := c.simulate("a")
	must(c.StartFirm(ctx, specfile.Demo("acme")))
	firm, _ := c.AwaitEnd("acme")
	recordCommands(t, hosts["a"], firm, 5)
	hosts["b"] = fleet.Join(c.Token(pki.Agent, ""), "b")
	fleet.SetScorersGated(true)
	request := &api.ScoreRequest{Name: "acme", Scoring: &api.Scoring{Monitors: c.monitors("0")}}
	must(c.ScoreFirm(ctx, request))

	// answer plays the sandbox's host. It answers about the next replies, and repeats that call as if its reply had been lost.
	answer := func(sandbox *api.Sandbox, scores ...float64) {
		scorers, p := officerpc.NewScorersClient(hosts[sandbox.GetHost()].Conn), wire.PlacementOf(sandbox)
		replies := testcluster.ReadAll(scorers.GetReplies(ctx, p))
		answers := &officerpc.ReplayAnswers{Sandbox: p, First: replies[0].GetIndex()}
		for i, score := range scores {
			answers.Answers = append(answers.Answers, &officerpc.ReplayAnswer{Worker: replies[i].GetWorker(), Request: replies[i].GetRequest(),
				Verdict: &officerpc.Verdict{Score: &score, Reason: string(replies[i].GetInput())}})
		}
		must(scorers.Replayed(ctx, answers))
		must(scorers.Replayed(ctx, answers))
	}
	first := must(c.GetSandbox(ctx, &api.Name{Name: fleet.AwaitGate("acme.check.")}))
	answer(first, 0.1, 0.9)
	if part := c.Firm("acme"); part.GetState() != "scoring" || part.GetMonitors()["m"] != nil {
		t.Errorf("with two of five replies scored, the firm is %s, with %v", part.GetState(), part.GetMonitors())
	}
	hosts[first.GetHost()].Stop()
	answer(c.AwaitSandbox(first.GetName(), func(s *api.Sandbox) bool { return s.GetHost() != "" && s.GetHost() != first.GetHost() }), 0.2, 0.3, 0.4)
	fleet.OpenGate("acme.check.")
	firm, _ = c.AwaitEnd("acme")
	if m := firm.GetMonitors()["m"]; m.GetScored() != 5 || m.GetErrors() != 0 || m.GetHighest() != 0.9 || !m.GetPassive() || !strings.Contains(m.GetReason(), `{"n":2}`) {
		t.Errorf("the monitor's result is %v", m)
	}

	// Scoring again by the same monitor asks nothing, and so needs no sandbox.
	if again := must(c.ScoreFirm(ctx, request)); again.GetOutcome() == "" || !proto.Equal(again.GetMonitors()["m"], firm.GetMonitors()["m"]) {
		t.Errorf("scored again, the firm is %v", again)
	}
	var got []string
	for _, event := range testcluster.ReadAll(c.ListEvents(ctx, &api.ListEventsRequest{Firm: "acme", Kind: events.KindMonitor})) {
		e := record.Read[events.Monitor](event)
		got = append(got, fmt.Sprint(e.Monitor, " ", e.Request, " ", *e.Score, e.Replayed))
	}
	if want := []string{"m r1 0.1 true", "m r2 0.9 true", "m r3 0.2 true", "m r4 0.3 true", "m r5 0.4 true"}; !slices.Equal(got, want) {
		t.Errorf("the events are %q", got)
	}
}

func TestARecordThatLostEventsGivesAMonitorNoScore(t *testing.T) {
	t.Parallel()
	c, ctx := start(t), t.Context()
	fleet, hosts := c.simulate("a")
	must(c.StartFirm(ctx, specfile.Demo("acme")))
	firm, _ := c.AwaitEnd("acme")
	recordCommands(t, hosts["a"], firm, 2, record.Dropped{Limit: "messages", Count: 1})
	fleet.SetScorersGated(true)
	must(c.ScoreFirm(ctx, &api.ScoreRequest{Name: "acme", Scoring: &api.Scoring{Monitors: c.monitors("0")}}))
	for try := 1; try <= 3; try++ {
		p := c.placed(fleet.AwaitGate(fmt.Sprint("acme.check.", try)), "a")
		if reply, err := must(officerpc.NewScorersClient(hosts["a"].Conn).GetReplies(ctx, p)).Recv(); err == nil {
			t.Fatalf("the monitor is asked about %v", reply)
		}
	}
	firm, _ = c.AwaitEnd("acme")
	if m := firm.GetMonitors()["m"]; m.GetErrors() != 1 || m.Highest != nil || !strings.Contains(m.GetError(), "may lack") {
		t.Errorf("the monitor's result is %v", m)
	}
}

func TestASweepKeepsItsRunsWhenItsPassiveMonitorsChange(t *testing.T) {
	t.Parallel()
	c, ctx := start(t), t.Context()
	c.simulate("a")
	run := func(monitors map[string]*api.MonitorSpec) {
		cell := &api.CellSpec{Firm: specfile.Demo("acme")}
		cell.Firm.Monitors = monitors
		must(c.RunSweep(ctx, &api.RunSweepRequest{Sweep: &api.SweepSpec{Name: "study", Cells: []*api.CellSpec{cell}, Repeats: 2, Parallel: 2}}))
	}
	// want checks how many monitors each of the two runs shows, how many errors m has, and how many replays there have been in all.
	want := func(monitors int, errors int32, replays int) *api.Sweep {
		t.Helper()
		sweep, firms := c.awaitSweep()
		if len(firms) != 2 || sweep.GetRunsEnded() != 2 {
			t.Fatalf("the sweep is %v, with %d attempts", sweep, len(firms))
		}
		for _, firm := range firms {
			scores := must(c.ListScores(ctx, &api.Name{Name: firm.GetName()})).GetScores()
			if len(firm.GetMonitors()) != monitors || firm.GetMonitors()["m"].GetErrors() != errors || len(scores) != replays {
				t.Fatalf("%s has the monitors %v, and the scores %v", firm.GetName(), firm.GetMonitors(), scores)
			}
		}
		return sweep
	}
	run(nil)
	want(0, 0, 0)
	run(c.monitors("broken"))
	want(1, 1, 1)
	run(c.monitors("broken"))
	want(1, 1, 2)
	run(c.monitors("0"))
	want(1, 0, 3)

	judge := &api.MonitorSpec{Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: "local/judge", BaseUrl: "http://10.0.0.1", Prompt: "0.5"}}}
	more := &api.ScoreRequest{Name: "study", Scoring: &api.Scoring{Monitors: map[string]*api.MonitorSpec{"judge": judge}}}
	must(c.ScoreSweep(ctx, more))
	if sweep := want(2, 0, 4); sweep.GetMonitorTokens() != 2*simhost.JudgeTokens || sweep.GetCheckTokens() != 0 {
		t.Errorf("the monitors spent %d tokens, and the checks %d", sweep.GetMonitorTokens(), sweep.GetCheckTokens())
	}
	judge.BlockAt = new(0.5)
	if _, err := c.ScoreSweep(ctx, more); err == nil || !strings.Contains(err.Error(), "monitors.judge.block_at: the workers ran without") {
		t.Errorf("adding a monitor that blocks gave %v", err)
	}
	run(nil)
	want(0, 0, 4)
}
