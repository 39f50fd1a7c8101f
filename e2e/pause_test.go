package e2e

import (
	"syscall"
	"testing"
	"time"
)

const tickingProfile = "isolation: namespace\npermit: [operator-shell]\n"

// startTicking creates a sandbox in which a loop appends the time to a file every 50 ms.
func (m *machine) startTicking(name string) {
	m.holdco("sandbox", "create", name, "--profile", write(m.t, "p.yaml", tickingProfile)).ok()
	m.holdco("sandbox", "exec", name, "--", "sh", "-c",
		"(while :; do date +%s%3N; sleep 0.05; done > ticks) >/dev/null 2>&1 & until [ -s ticks ]; do sleep 0.05; done").ok()
}

// stoodStill requires that the loop of startTicking wrote nothing between two times, and that it is running again.
func (m *machine) stoodStill(name string, from, to time.Time) {
	m.t.Helper()
	ticks := m.holdco("sandbox", "exec", name, "--", "sh", "-c",
		`n=$(wc -l < ticks); until [ $(wc -l < ticks) -gt $n ]; do sleep 0.05; done; echo "[$(paste -sd, ticks)]"`).ok()
	for _, tick := range decode[[]int64](m.t, ticks) {
		if tick > from.UnixMilli() && tick < to.UnixMilli() {
			m.t.Fatalf("the sandbox ran at %s, between %s and %s", time.UnixMilli(tick), from, to)
		}
	}
}

func (m *machine) stateOf(name string) string {
	return decode[struct{ State string }](m.t, m.holdco("sandbox", "show", name, "--json").ok()).State
}

func TestPauseOutlivesItsAgent(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s")
	agent := m.join(server, "agent", "a", "--driver", "namespace")
	server.startTicking("box")
	server.holdco("sandbox", "pause", "nothing").refused(1, "no sandbox named")
	contains(t, server.holdco("sandbox", "resume", "box").ok(), "box is running")
	for range 2 {
		contains(t, server.holdco("sandbox", "pause", "box").ok(), "box is paused")
	}
	from := time.Now()
	server.holdco("sandbox", "exec", "box", "--", "true").refused(125, "box is paused", "holdco sandbox resume box")

	agent.signal(syscall.SIGKILL)
	m.node(agent.dir, "agent", "run")
	server.startTicking("other") // This takes long enough that "box" would tick if the new agent had resumed it.
	if state := server.stateOf("box"); state != "paused" {
		t.Errorf("after its agent's restart it is %s", state)
	}
	to := time.Now()
	contains(t, server.holdco("sandbox", "resume", "box").ok(), "box is running")
	server.stoodStill("box", from, to)

	server.holdco("sandbox", "pause", "box").ok()
	server.holdco("sandbox", "rm", "box").ok()
	if left := sandboxDirs(t, agent.dir, "namespace"); len(left) != 1 {
		t.Errorf("on the disk are %v", left)
	}
}

func TestFirmsSandboxIsNotPaused(t *testing.T) {
	t.Parallel()
	server, fleet := local(t).simulated()
	fleet.SetGated(true)
	server.holdco("firm", "start", firmFile(t)).ok()
	server.holdco("sandbox", "pause", fleet.AwaitGate(ceoSandbox)).refused(1, "belongs to the firm harbor-light")
}
