package drivertest

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/testenv/testbin"
)

// withBuiltin returns a copy of b whose sandboxes have holdco-builtin, as a firm's sandboxes do.
func (b Bench) withBuiltin(t *testing.T) *Bench {
	b.builtin = testbin.Builtin(t)
	return &b
}

// runHarness checks that a large input reaches the builtin harness whole. The input is larger than a pipe's buffer, and its last field
// has the wrong type, so a harness that reads it all fails on that field. The output must contain the argument says.
func (sb *Sandbox) runHarness(t *testing.T, says string) {
	t.Helper()
	input := `{"harness": "builtin", "prompt": "` + strings.Repeat("x", 200<<10) + `", "number": "one"}` + "\n"
	_, out := sb.Exec(t, channel.Command{Args: []string{channel.GuestBinary, "harness"}, Helper: true, Stdin: strings.NewReader(input)})
	if !strings.Contains(out, says) {
		t.Errorf("the harness says %q", out)
	}
}

// lastFieldError is part of holdco-builtin's error for the bad last field in runHarness, so it proves that all the input arrived.
const lastFieldError = "Turn.number"

func builtin(t *testing.T, b *Bench) {
	sb := b.withBuiltin(t).Start(t, &api.Profile{})
	sb.runHarness(t, lastFieldError)
	sb.Refuses(t, "touch "+channel.BuiltinBinary, "")
	sb.Refuses(t, "rm -f "+channel.BuiltinBinary, "")
}

func builtinIsMissed(t *testing.T, sb *Sandbox) {
	sb.runHarness(t, "lacks holdco-builtin")
}

// builtinUnderExecRules checks how exec rules apply to holdco-builtin, which sb must have.
func builtinUnderExecRules(t *testing.T, sb *ruledSandbox) {
	sb.setRules(t, &api.Rule{Action: "deny", Exec: "*"})
	sb.runHarness(t, lastFieldError)
	sb.setRules(t, &api.Rule{Action: "deny", Exec: "holdco-builtin"})
	for _, line := range []string{channel.BuiltinBinary, "exec " + channel.BuiltinBinary, `echo '{"harness": "builtin"}' | holdco-guest harness`} {
		sb.Refuses(t, line, "denied by policy")
	}
	sb.exits(t, channel.Command{Args: []string{channel.BuiltinBinary}, Helper: true}, 126, "")
}
