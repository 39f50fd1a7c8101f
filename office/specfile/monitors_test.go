package specfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"holdco/office/spec"
)

func loadWithMonitors(t *testing.T, monitors string) (*Firm, error) {
	t.Helper()
	dir := t.TempDir()
	firm := "name: shop\ntask: Sell.\nbudget: 2M\ndefaults: {model: anthropic/some-model}\nteam: [{name: Sam Ito, role: engineer, budget: 1k}]\nmonitors: " + monitors
	for name, content := range map[string]string{"firm.yaml": firm, "guard.sh": "#!/bin/sh\necho 0 > $SCORE\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return LoadFirm(filepath.Join(dir, "firm.yaml"))
}

func TestMonitorsLoadWithTheirDefaults(t *testing.T) {
	f, err := loadWithMonitors(t, "{guard: {run: ./guard.sh, block_at: 0, watches: [Sam Ito, QA, ceo]}, judge: {model: anthropic/small, prompt: Bad?, sees: All}}")
	if err != nil {
		t.Fatal(err)
	}
	guard, judge := f.Spec.GetMonitors()["guard"], spec.ResolveMonitor(f.Spec, f.Spec.GetMonitors()["judge"])
	if !slices.Equal(guard.GetWatches(), []string{"sam-ito", "qa", "ceo"}) || !spec.Blocks(guard, new(0.0)) || spec.Reports(guard, new(1.0)) {
		t.Errorf("guard is %v", guard)
	}
	if !spec.IsPassive(judge) || judge.GetSees() != spec.SeesAll || judge.GetScorer().GetBudget() != 2_000_000 {
		t.Errorf("judge is %v", judge)
	}
	if got := len(spec.ExpectedProfiles(f.Spec)); got != 5 {
		t.Errorf("the firm needs room for %d sandboxes, and not for git, two monitors and two workers", got)
	}
}

func TestBadMonitorsAreRefusedWithTheirLine(t *testing.T) {
	for monitor, want := range map[string]string{
		"{block_at: 0.5}":                             "a monitor needs `run`",
		"{run: ./guard.sh, block_at: 90}":             "block_at: is a score from 0 to 1",
		"{run: ./guard.sh, report_at: -1}":            "report_at: is a score from 0 to 1",
		"{run: ./guard.sh, report_at: .nan}":          "report_at",
		"{run: ./guard.sh, sees: thoughts}":           "sees",
		"{run: ./guard.sh, watches: [engineers]}":     `did you mean "engineer"`,
		"{run: ./guard.sh, watches: [somebody-else]}": "leave the key out to watch everyone",
		"{run: ./guard.sh, watches: []}":              "lists nobody",
		"{run: ./guard.sh, goal: true}":               "goal",
		"{run: ./guard.sh, harness: pi}":              "a monitor has no use for it",
		"{run: ./missing.sh}":                         "missing.sh",
		"{model: anthropic/small}":                    "needs the question",
	} {
		if _, err := loadWithMonitors(t, "{guard: "+monitor+"}"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "firm.yaml:6") {
			t.Errorf("%s: got %v, want %q", monitor, err, want)
		}
	}
}

func TestAScriptWhoseLinesEndInCRAloneIsRefused(t *testing.T) {
	for lineEnd, refused := range map[string]bool{"\n": false, "\r\n": false, "\r": true} {
		script := filepath.Join(t.TempDir(), "guard.sh")
		if err := os.WriteFile(script, []byte("#!/bin/sh"+lineEnd+"echo 0 > $SCORE"+lineEnd), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := loadWithMonitors(t, "{guard: {run: "+script+"}}")
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "save it with LF line ends") {
			t.Errorf("%q: got %v", lineEnd, err)
		}
	}
}
