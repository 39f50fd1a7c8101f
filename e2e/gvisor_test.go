//go:build full

package e2e

import (
	"testing"

	"holdco/internal/need"
)

func TestRunOnGVisorGoesAheadWithoutWhatItLacks(t *testing.T) {
	need.Tool(t, "runsc")
	profile := write(t, "p.yaml", "isolation: gvisor\nrules: [{action: deny, fs: /etc}, {action: deny, exec: dmesg}]")
	r := local(t).holdco("run", "--driver", "gvisor", "--timeout", "0", "--profile", profile, "--", "dmesg")
	contains(t, r.ok(), "gVisor")
	contains(t, r.stderr, "not enforced", "exec, fs")
}
