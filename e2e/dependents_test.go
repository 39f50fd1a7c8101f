package e2e

import (
	"testing"
)

const playbookKey = "playbook.holdco.internal"

// A firm and a sweep's run are each in the middle of a turn, and another firm is queued, when their key goes.
func TestFirmsAndSweepsWaitForTheirKey(t *testing.T) {
	t.Parallel()
	dev, file := local(t).dev(), scriptedFirm(t, loneCEO(awaitGo))
	dev.holdco("firm", "start", file).ok()
	dev.holdco("firm", "start", firmFile(t, "harbor-light", "queued", "isolation: namespace", "isolation: namespace\n  host_labels: {rack: none}")).ok()
	dev.holdco("sweep", "run", sweepFile(t, file, ""), "--detach").ok()
	dev.awaitGate()
	allPaused := func(want bool) {
		t.Helper()
		for _, state := range []string{dev.firm("harbor-light").State, dev.firm("queued").State, dev.sweep("show").State} {
			if (state == "paused") != want {
				t.Fatalf("one of the three is %s", state)
			}
		}
	}
	const all = "firm harbor-light, firm queued, sweep trial"

	contains(t, dev.holdco("secret", "rm", playbookKey).exits(0).stderr, "Paused", all, "secret set "+playbookKey+" --host "+playbookKey)
	allPaused(true)
	dev.holdco("firm", "resume", "harbor-light").refused(1, "secret set "+playbookKey)
	contains(t, dev.feed("one", "secret", "set", playbookKey, "--host", playbookKey).exits(0).stderr, "No longer waiting", all)
	allPaused(false)

	contains(t, dev.feed("two", "secret", "set", playbookKey, "--host", "example.com").exits(0).stderr, "which was for "+playbookKey, "Paused", all)
	allPaused(true)
	dev.feed("three", "secret", "set", playbookKey, "--host", playbookKey).ok()

	dev.openGate()
	eventually(t, "the CEO's gate is open", func() bool {
		return dev.holdco("sandbox", "exec", "harbor-light.ines", "--", "mv", "waiting", "go").status == 0
	})
	eventually(t, "the firm and the sweep have ended", func() bool { return dev.firm("harbor-light").Outcome != "" && dev.sweep("show").State == "done" })
	if own, run := dev.firm("harbor-light").Outcome, dev.sweepRuns()[0].Firm.Outcome; own != "goal_met" || run != "goal_met" {
		t.Errorf("the firm ended as %s, and the sweep's run as %s", own, run)
	}
}
