//go:build full

package e2e

import (
	"testing"

	"holdco/internal/testenv/need"
)

func TestRunOnGVisorGoesAheadWithoutWhatItLacks(t *testing.T) {
	need.Tool(t, "runsc")
	profile := write(t, "p.yaml", "isolation: gvisor\nrules: [{action: deny, fs: /etc}, {action: deny, exec: dmesg}]")
	r := local(t).holdco("run", "--driver", "gvisor", "--timeout", "0", "--profile", profile, "--", "dmesg")
	contains(t, r.ok(), "gVisor")
	contains(t, r.stderr, "not enforced", "exec, fs")
}

// On gVisor, a command that takes all of the memory ends the sandbox.
func TestAWorkerThatKeepsEndingItsSandboxIsStopped(t *testing.T) {
	t.Parallel()
	need.Root(t)
	need.Tool(t, "runsc")
	script := ceoScript("  - run: dd if=/dev/zero of=/dev/null count=1 iflag=fullblock bs=600M\n")
	f, story := local(t).dev("--driver", "gvisor").runFirm(scriptedFirm(t, script, "isolation: namespace", "isolation: gvisor\n  memory: 200MiB"), 1)
	if f.Outcome != "stalled" {
		t.Errorf("the firm is %+v", f)
	}
	contains(t, story, "Ines is stopped: its sandbox keeps ending", "Ines's sandbox is up")
}
