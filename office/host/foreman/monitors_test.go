package foreman_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/testenv/testcluster"
	"holdco/office/internal/officerpc"
)

// program returns a monitor that blocks from 0.5. Its script finds the reply's new calls in $calls.
func (c cluster) program(script string) *api.MonitorSpec {
	text := "#!/bin/sh\ncalls=$(sed 's/.*\"calls\":\\[//')\n" + script + "\n"
	blob := must(api.Upload(c.T.Context(), c.Server, strings.NewReader(text)))
	return &api.MonitorSpec{BlockAt: new(0.5), Scorer: &api.Scorer{Run: &api.Reference{Name: "watch.sh", Blob: blob}}}
}

// shellIn runs a line in one of the firm's sandboxes, and returns its output and whether it succeeded.
func (c cluster) shellIn(sandbox, line string) (string, bool) {
	var output strings.Builder
	attach := &api.ExecAttach{Sandbox: officerpc.SandboxName("acme", sandbox), Args: []string{"sh", "-c", line}}
	status, err := api.Run(c.T.Context(), c.Server, api.Command{Attach: attach, Stdout: &output, Stderr: &output})
	return strings.TrimSpace(output.String()), status == 0 && err == nil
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
	if got, _ := c.shellIn("ines", "echo *"); got != want {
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
	told, _ := c.shellIn("ines", "cat ~/.holdco/conversation.json")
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
	monitor := c.program(`case $calls in *held*) touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.05; done;; esac; echo 0 > $SCORE`)
	monitor.Scorer.Settings = &api.RoleSpec{HostLabels: forMonitors}
	spec.Monitors = map[string]*api.MonitorSpec{"slow": monitor}
	c.runLines(spec, 0)
	awaitCallOn := func(host string) {
		c.AwaitSandbox(officerpc.SandboxName("acme", sandbox), func(s *api.Sandbox) bool { return s.GetHost() == host && s.GetState() == "running" })
		testcluster.Eventually(t, "the monitor is asked on "+host, func() bool {
			_, began := c.shellIn(sandbox, "test -e /tmp/began")
			return began
		})
	}
	c.mail(0)
	awaitCallOn("b")
	pastHangTimeout := time.After(6 * time.Second)
	lost.Stop()
	c.StartLabelledAgent("c", forMonitors)
	awaitCallOn("c")
	<-pastHangTimeout
	c.wantFiles("*")
	c.shellIn(sandbox, "touch /tmp/go")
	c.awaitTurns(2)
	c.wantFiles("held")

	c.mail(1)
	c.awaitTurns(3)
	c.wantFiles("held looked")
	c.wantCounts("slow", 3, 0, 0)
	for _, turn := range c.details("turn") {
		if turn["state"] == "ended" && turn["ending"] != "finished" {
			t.Errorf("a turn ended as %v", turn)
		}
	}
}
