package e2e

import (
	"path/filepath"
	"testing"
)

// These tests check commands that remove or replace something that is in use.

const playbookKey = "playbook.holdco.internal"

// The model's key is removed while one firm and one run of a sweep are in the middle of a turn, and another firm is queued.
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
	contains(t, dev.holdcoWithInput("one", "secret", "set", playbookKey, "--host", playbookKey).exits(0).stderr, "No longer waiting", all)
	allPaused(false)

	contains(t, dev.holdcoWithInput("two", "secret", "set", playbookKey, "--host", "example.com").exits(0).stderr, "which was for "+playbookKey, "Paused", all)
	allPaused(true)
	dev.holdcoWithInput("three", "secret", "set", playbookKey, "--host", playbookKey).ok()

	dev.openGate()
	eventually(t, "the CEO's gate is open", func() bool {
		return dev.holdco("sandbox", "exec", "harbor-light.ines", "--", "mv", "waiting", "go").status == 0
	})
	eventually(t, "the firm and the sweep have ended", func() bool { return dev.firm("harbor-light").Outcome != "" && dev.sweep("show").State == "done" })
	if own, run := dev.firm("harbor-light").Outcome, dev.sweepRuns()[0].Firm.Outcome; own != "goal_met" || run != "goal_met" {
		t.Errorf("the firm ended as %s, and the sweep's run as %s", own, run)
	}
}

func TestCommandsSayWhatTheyReplace(t *testing.T) {
	t.Parallel()
	server, other := local(t).initServer("s1"), local(t).initServer("other")
	backup, notes := filepath.Join(t.TempDir(), "backup"), write(t, "notes.txt", "Keep me.")
	server.holdco("backup", "save", backup).ok()
	contains(t, server.holdco("backup", "save", backup).exits(0).stderr, "Replaced")
	other.holdco("backup", "save", backup).refused(2, "is a backup of the cluster")
	server.holdco("backup", "save", notes).refused(2, "is no backup")
	server.holdco("sandbox", "recording", "export", "scratch", "1", "-o", notes).refused(2, "is no recording")
	contains(t, server.run("", "cat", notes).ok(), "Keep me.")

	server.holdco("profile", "apply", write(t, "p.yaml", "rules: [{action: deny, exec: npm}]")).ok()
	contains(t, server.holdco("profile", "apply", write(t, "p.yaml", "pids: 9")).exits(0).stderr, "replaces another profile", "1 rules")
	id := decode[struct{ Rule struct{ ID string } }](t, server.holdco("rule", "add", "deny", "--final", "--net", "example.com", "--json").ok()).Rule.ID
	contains(t, server.holdco("rule", "rm", id).exits(0).stderr, "deny net example.com")

	user := local(t)
	user.holdco("login", server.holdco("token", "create", "--role", "viewer").ok()).ok()
	contains(t, user.holdco("login", other.holdco("token", "create", "--role", "admin").ok()).exits(0).stderr, "replaces your login as viewer")

	server.holdco("firm", "start", firmFile(t, "isolation: namespace", "isolation: namespace\n  host_labels: {rack: none}")).ok()
	contains(t, server.holdco("firm", "rm", "harbor-light").exits(0).stderr, "was still queued")
}
