package foreman_test

import (
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/testenv/need"
)

func TestScorersRunInSandboxesOfTheirOwn(t *testing.T) {
	t.Parallel()
	need.Tool(t, "curl")
	c := start(t)
	program := func(script string) *api.CheckSpec {
		blob := must(api.Upload(t.Context(), c.Server, strings.NewReader("#!/bin/sh\n"+script)))
		return &api.CheckSpec{Scorer: &api.Scorer{Run: &api.Reference{Name: "check.sh", Blob: blob}}}
	}
	judge := func(question string, budget int64) *api.CheckSpec {
		return &api.CheckSpec{Reads: []string{"mail"}, Scorer: &api.Scorer{Budget: budget,
			Settings: &api.RoleSpec{Model: "playbook/./judge.yaml", Prompt: question},
			Playbook: "judge: [{match: quince, score: 0.75, reason: Fruit.}, {score: 0}]"}}
	}
	spec := ceoSpec("  - {call: send_mail, with: {to: board, subject: News, body: I have a quince.}}\n")
	spec.Checks = map[string]*api.CheckSpec{
		"site": program(`set -ex; untrusted curl -fsS "$SITE_URL" | grep 'Harbor Light'; grep -rl quince "$EXPORT"
			grep '"caveats": *\[\]' "$EXPORT/export.json"; echo 1 > "$SCORE"`),
		"broken": program(`echo 1 > "$SCORE"; exit 3`),
		"judge":  judge("Did anyone mention fruit?", 0),
		"poor":   judge("Is it ripe?", 10),
	}
	firm, _ := c.run(spec, "stalled")
	got := firm.GetChecks()
	if !got["site"].GetPassed() || got["judge"].GetScore() != 0.75 || got["judge"].GetReason() != "Fruit." {
		t.Errorf("the scores are %v", must(c.ListScores(t.Context(), &api.Name{Name: "acme"})))
	}
	for name, cause := range map[string]string{"broken": "exited with status 3", "poor": "past its `budget` of 10"} {
		if got[name].Score != nil || !strings.Contains(got[name].GetError(), cause) || strings.Contains(got[name].GetError(), "HTTP") {
			t.Errorf("the result of %s is %v", name, got[name])
		}
	}
}
