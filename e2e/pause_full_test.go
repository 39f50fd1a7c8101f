//go:build full

package e2e

import (
	"syscall"
	"testing"
	"time"
)

func TestSandboxIsFrozenWithoutALease(t *testing.T) {
	t.Parallel()
	m := local(t)
	server := m.initServer("s")
	agent := m.join(server, "agent", "a", "--driver", "namespace")
	server.startTicking("box")
	server.signal(syscall.SIGKILL)
	agent.await("no lease")
	// The agent can log "no lease" a moment before it freezes the sandbox, so wait before measuring.
	time.Sleep(2 * time.Second)
	from := time.Now()
	time.Sleep(time.Second)
	to := time.Now()
	server = m.node(server.dir, "server", "run", "--listen", server.loggedAddress("listen"))
	server.awaitHealthy(1, 1)
	server.stoodStill("box", from, to)
}
