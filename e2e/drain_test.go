//go:build full

package e2e

import "testing"

func TestDrainMovesWorkersBetweenTurns(t *testing.T) {
	t.Parallel()
	server, _, _ := twoHosts(t)
	// Make the engineer wait just before its push, so that the push happens in the turn that the drain must let finish. The build
	// step would not do: if the grant on git comes late, the build and the push are in different turns.
	const push = `sh again.sh git -C portal push --force "$GIT_URL" portal`
	release := server.gatedBy(newsPortal(t, push, "|\n"+gate+"          "+push), engineerSandbox)
	contains(t, server.holdco("host", "drain", "b").ok(), "draining")
	eventually(t, "the idle CEO has moved", func() bool { return server.sandbox("harbor-light.ines").Host == "a" })
	if engineer := server.sandbox(engineerSandbox); engineer.Host != "b" || engineer.State != "running" {
		t.Fatalf("in the middle of its turn, the engineer is %+v", engineer)
	}
	release(server.machine)
	contains(t, server.holdco("firm", "steps", "harbor-light").ok(), "Tomas Lind pushes portal", "Tomas Lind's sandbox is up on host a", "Tomas Lind pushes main", "Outcome goal_met")
	if restored := server.events("--kind", "restored", "--sandbox", engineerSandbox); len(restored) != 1 || restored[0].Host != "a" || restored[0].number("layers") < 2 {
		t.Errorf("the engineer's restores are %v", restored)
	}
	server.holdco("host", "drain", "b", "--wait").ok()
	contains(t, server.holdco("host", "drain", "b", "--undo").ok(), "ready")
	server.holdco("host", "drain", "c").refused(1, "no host named", "holdco host list")
}
