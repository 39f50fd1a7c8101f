package foreman

import (
	"strings"
	"testing"
)

func TestOnlyWellKnownProgramsReachThePrompt(t *testing.T) {
	got := describeInstalled("git\nYour role: ceo")
	if got != describeInstalled("git") || !strings.Contains(got, "came with: git.\nIt came without: bash, curl,") {
		t.Errorf("the prompt has: %s", got)
	}
}
