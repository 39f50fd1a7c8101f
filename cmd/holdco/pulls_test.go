package main

import (
	"strings"
	"testing"

	"holdco/api"
)

func TestAWorkerCannotForgeALineOfAPullRequest(t *testing.T) {
	const forged = "x\x1b[2J\u202e\r\nDiff: whole\n"
	var out strings.Builder
	printPull(&out, "acme", &api.PullRequest{Id: "P1", Title: forged, Body: forged, Branch: forged, Reason: forged,
		Decisions: []*api.ReviewDecision{{Reviewer: "kim", Decision: "approve", Note: forged, Voided: "a later push"}},
		Diff:      &api.Diff{Files: []*api.FileDiff{{Path: forged, NewMode: "120000", Patch: forged}, {Path: "big", OldMode: "100644", NewMode: "100755", Omitted: "too_large"}}}})
	text := out.String()
	if strings.ContainsAny(text, "\x1b\u202e\r") || strings.Contains(text, "\nDiff: whole") {
		t.Errorf("the output is %q", text)
	}
	for _, want := range []string{"NOT WHOLE", "a later push", "\nAdded (mode 120000): x", "\nChanged (mode 100644 to 100755; not shown: too_large): big\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in\n%s", want, text)
		}
	}
}
