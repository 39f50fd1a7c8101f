package e2e

import (
	"strings"
	"testing"
)

func TestTabCompletesNamesFromTheCluster(t *testing.T) {
	t.Parallel()
	dev := local(t).dev("--name", "solo")
	dev.holdco("firm", "start", firmFile(t, "mode: auto", "mode: human")).ok()
	dev.holdcoWithInput("made-up-key-19ab", "secret", "set", "provider", "--host", "api.example.com").ok()
	dev.awaitInbox("harbor-light", "B1")
	for line, want := range map[string]string{
		"firm show ": "harbor-light", "firm show x": "", "firm show harbor-light ": "", "events --firm h": "harbor-light",
		"firm turns harbor-light ": "ines", "firm turns nobody ": "", "firm approve harbor-light B": "B1",
		"sandbox exec harbor-light.i": "harbor-light.ines", "sandbox create ": "", "host drain ": "solo", "server remove ": "solo", "secret rm pr": "provider",
	} {
		// Cobra's last line, ":4", tells the shell not to offer file names.
		if got := dev.holdco(strings.Split("__completeNoDesc "+line, " ")...).ok(); got != strings.TrimSpace(want+"\n:4") {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}
