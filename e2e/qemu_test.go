//go:build full

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"holdco/internal/testenv/kvmhost"
	"holdco/internal/testenv/need"
)

const smallVM = "image: debian\nmemory: 128MiB\ndisk: 32MiB\n"

func qemuCluster(t *testing.T) (server, agent *daemon) {
	need.Root(t)
	need.Tool(t, "qemu-system-x86_64")
	m := local(t)
	server = m.initServer("s")
	server.holdco("image", "import", "debian", kvmhost.Image(t)).ok()
	agent = m.join(server, "agent", "a", "--driver", "qemu")
	eventually(t, "the host offers qemu", func() bool {
		hosts := decode[[]struct{ Drivers []any }](t, server.holdco("host", "list", "--json").ok())
		return len(hosts[0].Drivers) > 0
	})
	return server, agent
}

func TestCyclesOfVMsLeaveNothing(t *testing.T) {
	if os.Getenv("HOLDCO_TEST_VM_CYCLES") == "" {
		t.Skip("this takes minutes; set HOLDCO_TEST_VM_CYCLES to the number of cycles")
	}
	server, agent := qemuCluster(t)
	cycleSandboxes(t, server, agent, smallVM, envNumber(t, "HOLDCO_TEST_VM_CYCLES", 1), 3)
}

func TestBuiltinTurnOnQEMU(t *testing.T) {
	server, _ := qemuCluster(t)
	server.checkBuiltinRuns("qemu", "isolation: vm\n  memory: 256MiB")
}

func TestDeadVMIsNoticedAndItsConsoleKept(t *testing.T) {
	server, agent := qemuCluster(t)
	server.holdco("sandbox", "create", "vm", "--profile", write(t, "p.yaml", smallVM+"permit: [operator-shell, root]\n")).ok()
	server.holdco("sandbox", "exec", "vm", "--root", "--", "sh", "-c", "echo c > /proc/sysrq-trigger").exits(125)
	eventually(t, "the VM's end is noticed", func() bool { return server.stateOf("vm") == "failed" })
	eventually(t, "its files go", func() bool { return len(sandboxDirs(t, agent.dir, "qemu")) == 0 })
	eventually(t, "the record has its console", func() bool {
		return strings.Contains(server.holdco("events", "--sandbox", "vm", "--json").ok(), "Kernel panic")
	})
	agent.signal(syscall.SIGKILL)
	contains(t, server.holdco("sandbox", "show", "vm").ok(), "failed", "Kernel panic")
}
