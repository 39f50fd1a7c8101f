//go:build full

package e2e

import (
	"syscall"
	"testing"
	"time"
)

func TestAPausedServerDestroysNothing(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s1")
	m.join(server, "agent", "a")
	release := server.gatedTeam()
	check(t, server.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(25 * time.Second) // A running server would give up on a host that was silent for this long.
	check(t, server.cmd.Process.Signal(syscall.SIGCONT))
	eventually(t, "the engineer is reached again", func() bool { return server.holdco("sandbox", "exec", engineerSandbox, "--", "true").status == 0 })
	release(server.machine)
	if f, down := server.firm("harbor-light"), server.events("--kind", "host_down"); f.Outcome != "goal_met" || len(down) > 0 {
		t.Errorf("the firm is %+v, after %v", f, down)
	}
}
