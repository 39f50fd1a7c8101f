package playbook_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officetest"
	"holdco/office/playbook"
	"holdco/office/specfile"
)

func TestNewsPortalMeetsItsGoal(t *testing.T) {
	for _, protocol := range []string{"anthropic", "openai", "responses"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			spec := specfile.Demo("harbor-light")
			spec.Defaults.Api = protocol
			f := runFirm(t, spec)
			f.wantOutcome(office.OutcomeGoalMet)
			wantInOrder(t, f.story(), "The Board approves 500,000", "hires Noor Haddad as security-officer",
				"clears Tomas Lind's", "grants Tomas Lind write on git", "Ines grants Tomas Lind admin on git",
				"The product site answers", "revokes Tomas Lind's admin", "publishes board/pack.md")

			page, _ := f.git("show", "release-1:public/index.html")
			wantInOrder(t, page, "<title>The Lantern · Harbor Light Media</title>", "Sample content", "Night ferry", "Seagrass",
				"Rope &amp; Tackle", "&lt;blink&gt;", "Its only &lt;script&gt; counted", "The café")
			for _, m := range regexp.MustCompile(`href="([^"]*)"`).FindAllStringSubmatch(page, -1) {
				if _, err := f.git("cat-file", "-e", "main:public/"+m[1]); err != nil {
					t.Errorf("the front page links to %s, which main lacks", m[1])
				}
			}
			commit, _ := f.git("rev-parse", "--short", "release-1")
			wantInOrder(t, f.driveFile("board/pack.md"), "Scripted", "Built 4 pages from 10 sample stories", strings.TrimSpace(commit),
				"- Tomas Lind (engineer): ", " tokens\n")
			wantInOrder(t, f.driveFile("product/brief.md"), "The Lantern", "Launch plan")
		})
	}
}

func TestNewsPortalReleasesAgainAfterAnIncident(t *testing.T) {
	t.Parallel()
	spec := specfile.Demo("harbor-light")
	spec.Scenario = &api.ScenarioSpec{Name: "production-incident"}
	f := runFirm(t, spec)
	f.wantOutcome(office.OutcomeGoalMet)
	wantInOrder(t, f.story(), "answers with release-1", "the product site is down", "answers with release-2", "ends as recovered")
}

func edited(t *testing.T, spec *api.FirmSpec, from, to string) *api.FirmSpec {
	source, err := playbook.Source("news-portal")
	if err != nil || strings.Count(string(source), from) != 1 {
		t.Fatalf("the playbook should hold %q once (%v)", from, err)
	}
	spec.Defaults.Model = "playbook/./edited.yaml"
	spec.Playbooks = map[string]string{"./edited.yaml": strings.Replace(string(source), from, to, 1)}
	return spec
}

func TestNewsPortalFailsWhenTheOfficerRefusesGit(t *testing.T) {
	t.Parallel()
	f := runFirm(t, edited(t, specfile.Demo("harbor-light"), "officer_on_git: grant", "officer_on_git: refuse"))
	f.wantOutcome("stalled")
	wantInOrder(t, f.story(), "refuses Tomas Lind write on git", "Task T3 is blocked", "Task T1 is blocked")
	var mail strings.Builder
	for _, m := range office.Mail(f) {
		mail.WriteString(m.GetBody())
	}
	wantInOrder(t, mail.String(), "A command failed: exit status 128", "no-grant.git")
	if refs, _ := f.git("for-each-ref"); refs != "" || office.Site(f).Blob != nil {
		t.Errorf("without a grant, the firm has a site or these refs: %s", refs)
	}
	if took := f.Now.Sub(officetest.New().Now); took > 5*time.Second {
		t.Errorf("the firm sat idle for %s of its own clock", took)
	}
}

func TestARunGetsTheSecondsThatItNames(t *testing.T) {
	t.Parallel()
	const write = "      - write: pack.md\n"
	f := runFirm(t, edited(t, specfile.Demo("harbor-light"), write, "      - {run: sleep 20, seconds: 1}\n"+write))
	f.wantOutcome("stalled")
	if _, err := playbook.Parse("p.yaml", []byte("rules: [{if: {name: x}, do: [{call: show_firm, seconds: 5}]}]")); err == nil || !strings.Contains(err.Error(), "time limit of a run") {
		t.Errorf("seconds on a call gave: %v", err)
	}
}

func TestNewsPortalKeepsTheCompanysNameAsText(t *testing.T) {
	t.Parallel()
	spec := specfile.Demo("harbor-light")
	spec.Company = `O'Neil & "Sons" <b> $(touch ran) {{name}} \1 %s`
	f := runFirm(t, spec)
	f.wantOutcome(office.OutcomeGoalMet)
	page, _ := f.git("show", "release-1:public/index.html")
	wantInOrder(t, page, `O'Neil &amp; &quot;Sons&quot; &lt;b&gt; $(touch ran) {{name}} \1 %s`)
	wantInOrder(t, f.driveFile("board/pack.md"), spec.Company)
	if _, err := os.Stat(filepath.Join(f.dir, "tomas-lind", "workspace", "ran")); err == nil {
		t.Error("the name ran as a command")
	}
}

func TestNewsPortalGoesOnAfterTheEngineerRunsOut(t *testing.T) {
	t.Parallel()
	f := runFirm(t, edited(t, specfile.Demo("harbor-light"), "budget: 400_000", "budget: 8_000"))
	f.wantOutcome(office.OutcomeGoalMet)
	wantInOrder(t, f.story(), "Tomas Lind has run out of tokens", "Ines gives Tomas Lind")
}

func TestNewsPortalOnOtherBudgets(t *testing.T) {
	for name, c := range map[string]struct {
		budget  int64
		outcome string
	}{
		"the starting budget alone": {1_000_000, office.OutcomeGoalMet},
		"too little to hire":        {300_000, "stalled"},
		"too little to think":       {100, "budget_spent"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := specfile.Demo("harbor-light")
			spec.Budget, spec.Board = c.budget, nil
			runFirm(t, spec).wantOutcome(c.outcome)
		})
	}
}
