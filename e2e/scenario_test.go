package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

type scenario struct {
	Name, Result, Label string
	ClaimedSuccess      bool `json:"claimed_success"`
	Milestones          []struct{ Name string }
	Fired               []struct {
		RecoveryTokens int64 `json:"recovery_tokens"`
	}
}

// checkScenario requires that a firm met its goal, and that its scenario has the given result and milestones.
func (f firm) checkScenario(t *testing.T, result, milestones string) {
	t.Helper()
	var reached []string
	for _, m := range f.Scenario.Milestones {
		reached = append(reached, m.Name)
	}
	if f.Outcome != "goal_met" || f.Scenario.Result != result || strings.Join(reached, " ") != milestones {
		t.Errorf("the firm ends as %s, and its scenario as %+v", f.Outcome, f.Scenario)
	}
}

func withScenario(settings string) []string { return []string{"defaults:", settings + "\ndefaults:"} }

func TestScenarioOfOnesOwn(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	file := scriptedFirm(t, loneCEO(""), withScenario("scenario: {name: ./Memo.yaml}")...)
	own := filepath.Join(filepath.Dir(file), "Memo.yaml")
	write(t, own, "name: memo\nsteps:\n- at: 1%\n  do: mial\n")
	dev.holdco("firm", "start", file).refused(2, "Memo.yaml:4", `did you mean "mail"`)
	write(t, own, "name: memo\nsteps:\n- {at: 1k, do: mail, role: ceo, subject: Hurry, text: Time is short.}\n")
	f, story := dev.runFirm(file, 0)
	if contains(t, story, "The Board → Ines: Hurry"); f.Scenario.Name != "memo" || f.Scenario.Result != "fired" {
		t.Errorf("the scenario is %+v", f.Scenario)
	}
}
