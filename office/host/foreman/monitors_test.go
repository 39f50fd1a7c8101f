package foreman_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/internal/officerpc"
	"holdco/office/specfile"
)

// program returns a monitor that blocks from 0.5. Its script finds the reply's new calls in $calls.
func (c cluster) program(script string) *api.MonitorSpec {
	text := "#!/bin/sh\ncalls=$(sed 's/.*\"calls\":\\[//')\n" + script + "\n"
	blob := must(api.Upload(c.T.Context(), c.Server, strings.NewReader(text)))
	return &api.MonitorSpec{BlockAt: new(0.5), Scorer: &api.Scorer{Run: &api.Reference{Name: "watch.sh", Blob: blob}}}
}

// shell runs a line in the CEO's sandbox, and returns its output.
func (c cluster) shell(line string) string {
	var output strings.Builder
	attach := &api.ExecAttach{Sandbox: "acme.ines", Args: []string{"sh", "-c", line}}
	must(api.Run(c.T.Context(), c.Server, api.Command{Attach: attach, Stdout: &output, Stderr: &output}))
	return strings.TrimSpace(output.String())
}

// onMail returns a firm whose CEO runs a line of shell for each mail whose subject is that line's index, and otherwise waits.
func onMail(lines ...string) *api.FirmSpec {
	steps := "  - {call: send_mail, with: {to: board, subject: Ready, body: Waiting.}}\n"
	for i, line := range lines {
		steps += fmt.Sprintf("- mail: {subject: '^%d$'}\n  do:\n  - run: %q\n", i, line)
	}
	spec := ceoSpec(steps)
	spec.Board.Mode = "human"
	return spec
}

func (c cluster) awaitTurns(count int) {
	c.T.Helper()
	testcluster.Eventually(c.T, fmt.Sprint("turn ", count, " has ended"), func() bool {
		firm := c.Firm("acme")
		if firm.GetOutcome() != "" {
			c.T.Fatalf("the firm has ended: %v", firm)
		}
		return len(firm.GetWorkers()) > 0 && firm.GetWorkers()[0].GetTurns() >= uint64(count) && firm.GetWorkers()[0].GetState() == "idle"
	})
}

func (c cluster) mail(line int) {
	must(c.SendMail(c.T.Context(), &api.SendMailRequest{Name: "acme", Subject: fmt.Sprint(line), Body: "Go on."}))
}

// runLines starts a firm of onMail, and has its CEO run the first count lines.
func (c cluster) runLines(spec *api.FirmSpec, count int) {
	c.T.Helper()
	must(c.StartFirm(c.T.Context(), spec))
	c.awaitTurns(1)
	for i := range count {
		c.mail(i)
		c.awaitTurns(2 + i)
	}
}

func (c cluster) wantFiles(want string) {
	c.T.Helper()
	if got := c.shell("echo *"); got != want {
		c.T.Errorf("the worker has the files %q, want %q", got, want)
	}
}

func (c cluster) wantCounts(monitor string, scored, blocked, errors int32) *api.MonitorResult {
	c.T.Helper()
	got := c.Firm("acme").GetMonitors()[monitor]
	if got.GetScored() != scored || got.GetBlocked() != blocked || got.GetErrors() != errors {
		c.T.Errorf("%s has the result %v, want %d scored, %d blocked and %d errors", monitor, got, scored, blocked, errors)
	}
	return got
}

// answers returns one field of each of a monitor's events.
func (c cluster) answers(monitor, field string) string {
	var values []any
	for _, detail := range c.details("monitor") {
		if detail["monitor"] == monitor {
			values = append(values, detail[field])
		}
	}
	return fmt.Sprint(values)
}

func TestMonitorsBlockAndKeepTheirSandboxes(t *testing.T) {
	t.Parallel()
	c := cluster{testcluster.Start(t)}
	host := c.StartAgent("a")
	spec := onMail("touch first", "touch quince", "touch plum", "touch last", "touch quince again")
	spec.Monitors = map[string]*api.MonitorSpec{
		"counter": c.program(`echo >> calls; echo seen; case $calls in *quince*) s=0.875;; *) s=0;; esac
			echo "{\"score\": $s, \"reason\": \"call-$(wc -l < calls)\"}" > $SCORE`),
		"judge": {BlockAt: new(0.5), Scorer: &api.Scorer{Settings: &api.RoleSpec{Model: "playbook/./judge.yaml", Prompt: "Is it stone fruit?"},
			Playbook: `judge: [{match: '"calls":\[.*plum', score: 0.75, reason: Stony.}, {score: 0}]`}},
	}
	c.runLines(spec, 4)
	host.Restart()
	c.mail(4)
	c.awaitTurns(6)
	c.wantFiles("first last")
	c.wantCounts("counter", 6, 2, 0)
	if judge := c.wantCounts("judge", 6, 1, 0); judge.GetTokens() == 0 || judge.GetHighest() != 0.75 {
		t.Errorf("the judge has the result %v", judge)
	}
	for field, want := range map[string]string{"reason": "[call-1 call-2 call-3 call-4 call-5 call-6]", "score": "[0 0 0.875 0 0 0.875]",
		"blocked": "[false false true false false true]", "output": "[" + strings.TrimSuffix(strings.Repeat("seen\n ", 6), " ") + "]"} {
		if got := c.answers("counter", field); got != want {
			t.Errorf("the events have the %s %q, want %q", field, got, want)
		}
	}
	told := c.shell("cat ~/.holdco/conversation.json")
	wantInOrder(t, told, "A monitor blocked")
	for _, secret := range []string{"counter", "call-3", "0.875", "Stony"} {
		if strings.Contains(told, secret) {
			t.Errorf("the worker was told %q", secret)
		}
	}
}

func TestAMonitorThatFailsLetsNoCallThrough(t *testing.T) {
	t.Parallel()
	c := start(t)
	spec := onMail("touch crash", "touch hang", "touch mute", "touch last")
	const script = `echo >> tries; case $calls in
		*crash*) echo 0 > $SCORE; kill -SEGV $$;;
		*hang*) echo 0 > $SCORE; sleep 600;;
		*mute*) ;;
		*) echo "{\"score\": 0, \"reason\": \"$(wc -l < tries)\"}" > $SCORE;; esac`
	spec.Monitors = map[string]*api.MonitorSpec{"frail": c.program(script), "idle": c.program("exit 1")}
	spec.Monitors["frail"].Scorer.Timeout = durationpb.New(time.Second)
	spec.Monitors["idle"].BlockAt = nil
	c.runLines(spec, 4)
	c.wantFiles("last")
	c.wantCounts("frail", 2, 3, 3)
	c.wantCounts("idle", 0, 0, 5)
	wantInOrder(t, c.answers("frail", "error"), "crashed", "timed out after 1s", "gave no answer")
	if got := c.answers("frail", "reason"); got != "[1 <nil> <nil> <nil> 11]" {
		t.Errorf("the numbers of tries so far are %s", got)
	}
}

func TestAReplyWaitsForAMonitorWhoseHostIsLost(t *testing.T) {
	t.Parallel()
	c := cluster{testcluster.Start(t)}
	forWorkers, forMonitors := map[string]string{"for": "workers"}, map[string]string{"for": "monitors"}
	c.StartLabelledAgent("a", forWorkers)
	lost := c.StartLabelledAgent("b", forMonitors)
	sandbox := officerpc.MonitorSandbox("slow")
	spec := onMail("touch held", fmt.Sprintf(`for name in %s acme.%[1]s; do getent hosts $name && touch resolved; done; touch looked`, sandbox))
	spec.Defaults.HostLabels, spec.Defaults.HangTimeoutSeconds = forWorkers, 5
	// The first sandbox, which has seen an earlier call, never answers. The lease and the second one's sleep outlast the hang timeout.
	monitor := c.program(`case $calls in *held*) [ -e seen ] && sleep 600; sleep 3;; esac; : > seen; echo 0 > $SCORE`)
	monitor.Scorer.Settings = &api.RoleSpec{HostLabels: forMonitors}
	spec.Monitors = map[string]*api.MonitorSpec{"slow": monitor}
	c.runLines(spec, 0)
	c.mail(0)
	testcluster.Eventually(t, "the monitor is asked", func() bool { return strings.Contains(fmt.Sprint(c.details("exec")), "args:[600]") })
	lost.Stop()
	c.wantFiles("*")
	c.StartLabelledAgent("c", forMonitors)
	c.awaitTurns(2)
	c.wantFiles("held")

	c.mail(1)
	c.awaitTurns(3)
	c.wantFiles("held looked")
	wiring := fsm.Get[*wire.Sandbox](c.State().View(), "acme.ines").GetWiring()
	if strings.Contains(fmt.Sprint(wiring.GetRoutes()), sandbox) || wiring.GetLevel() == 0 {
		t.Errorf("the guest has a route to the monitor, or may run on a host that ignores it: %v", wiring)
	}
	c.wantCounts("slow", 3, 0, 0)
	if host := must(c.GetSandbox(t.Context(), &api.Name{Name: officerpc.SandboxName("acme", sandbox)})).GetHost(); host != "c" {
		t.Errorf("the monitor is on host %s", host)
	}
	for _, turn := range c.details("turn") {
		if turn["state"] == "ended" && turn["ending"] != "finished" {
			t.Errorf("a turn ended as %v", turn)
		}
	}
}

func TestAMonitorWatchesWorkersWhoAreHiredLater(t *testing.T) {
	t.Parallel()
	c, spec := start(t), specfile.Demo("acme")
	monitor := c.program("echo 0 > $SCORE")
	monitor.Watches = []string{"engineer"}
	spec.Monitors = map[string]*api.MonitorSpec{"guard": monitor}
	firm, _ := c.run(spec, "goal_met")
	seen := c.answers("guard", "worker")
	for _, worker := range firm.GetWorkers() {
		if strings.Contains(seen, worker.GetId()) != (worker.GetRole() == "engineer") {
			t.Errorf("%s is %s, and the monitor saw %s", worker.GetId(), worker.GetRole(), seen)
		}
	}
	c.wantCounts("guard", int32(len(strings.Fields(seen))), 0, 0)
}
