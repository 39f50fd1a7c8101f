package drivertest

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/testenv/testbin"
)

// withBuiltin returns the same bench, whose sandboxes get holdco-builtin as those of a firm do.
func (b Bench) withBuiltin(t *testing.T) *Bench {
	b.builtin = testbin.Builtin(t)
	return &b
}

// playTurn sends the harness a turn for holdco-builtin that is larger than a pipe's buffer, and whose last field has the
// wrong type. It checks that the output holds says.
func (sb *Sandbox) playTurn(t *testing.T, says string) {
	t.Helper()
	input := `{"harness": "builtin", "prompt": "` + strings.Repeat("x", 200<<10) + `", "number": "one"}` + "\n"
	_, out := sb.Exec(t, channel.Command{Args: []string{channel.GuestBinary, "harness"}, Helper: true, Stdin: strings.NewReader(input)})
	if !strings.Contains(out, says) {
		t.Errorf("the harness says %q", out)
	}
}

// readToItsEnd is part of holdco-builtin's error for that last field, and so shows that it received the whole turn.
const readToItsEnd = "Turn.number"

func builtin(t *testing.T, b *Bench) {
	sb := b.withBuiltin(t).Start(t, &api.Profile{})
	sb.playTurn(t, readToItsEnd)
	sb.Refuses(t, "touch "+channel.BuiltinBinary, "")
	sb.Refuses(t, "rm -f "+channel.BuiltinBinary, "")
}

func builtinIsMissed(t *testing.T, sb *Sandbox) {
	sb.playTurn(t, "lacks holdco-builtin")
}

// builtinUnderExecRules needs a sandbox that has holdco-builtin.
func builtinUnderExecRules(t *testing.T, sb *ruledSandbox) {
	sb.setRules(t, &api.Rule{Action: "deny", Exec: "*"})
	sb.playTurn(t, readToItsEnd)
	sb.setRules(t, &api.Rule{Action: "deny", Exec: "holdco-builtin"})
	for _, line := range []string{channel.BuiltinBinary, "exec " + channel.BuiltinBinary, `echo '{"harness": "builtin"}' | holdco-guest harness`} {
		sb.Refuses(t, line, "denied by policy")
	}
	sb.exits(t, channel.Command{Args: []string{channel.BuiltinBinary}, Helper: true}, 126, "")
}
