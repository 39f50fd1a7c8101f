package office_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officetest"
	"holdco/office/spec"
)

// everyKindOfFirm returns a spec for each combination of the keys that the shipped prompts depend on.
func everyKindOfFirm() (all []*api.FirmSpec) {
	member := func(name, role, manager string) *api.Member {
		return &api.Member{Name: name, Role: role, Manager: manager, Budget: 10, Grants: []string{"read on git"}}
	}
	staff := []*api.Member{member("Ada", "cto", ""), member("Bo", "engineer", "ada"), member("Cy", "qa", ""), member("Di", "designer", ""),
		member("Ed", "product-manager", "")}
	for _, team := range [][]*api.Member{nil, staff, append([]*api.Member{member("Flo", spec.Officer, "")}, staff...)} {
		for _, hiring := range []string{spec.Open, spec.Closed} {
			for _, access := range []string{spec.Open, spec.Closed} {
				for _, production := range []string{spec.Static, spec.Kubernetes, spec.NoProduction} {
					firm := baseSpec()
					firm.Team, firm.Hiring, firm.Access, firm.Production = team, hiring, access, production
					for _, firm.Review = range []*api.ReviewSpec{nil, {Approvals: new(int32(0))}, {}} {
						if firm.Review == nil || spec.Check(firm) == nil {
							all = append(all, proto.CloneOf(firm))
						}
					}
				}
			}
		}
	}
	return all
}

func TestPromptsAndToolsSayOnlyWhatIsTrueOfTheFirm(t *testing.T) {
	for _, firm := range everyKindOfFirm() {
		untrue := []string{`\{\{[^nimf]|<no value>|\n\n\n`}
		if !spec.HiringOpen(firm) {
			untrue = append(untrue, `\bhire\b|hirer|contractor|offer_contract|background check|newcomer`)
		}
		if !spec.HiringOpen(firm) && !spec.TeamHasRole(firm, spec.Officer) {
			untrue = append(untrue, `officer|tell security`)
		}
		if len(firm.GetTeam()) > 0 {
			untrue = append(untrue, `then the team|smallest team`)
		}
		if spec.IsSolo(firm) {
			untrue = append(untrue, `colleague|through others|assign_task|report_incident|the CEO decides`)
		}
		if !spec.AccessOpen(firm) {
			untrue = append(untrue, `request_access|decide_access|request (read|write|admin|the|pods)|pending request|once granted|escalate`)
		}
		if !spec.HasSite(firm) {
			untrue = append(untrue, `release|product site|live site|apps\.|public/|shipping`)
		}
		if spec.HasReview(firm) {
			untrue = append(untrue, `\badmin\b|push (main|a (new )?tag)|pushing (main|a tag|a release)|release-|you merge|-n prod`)
		} else {
			untrue = append(untrue, `pull.request`)
		}
		if spec.Approvals(firm) == 0 {
			untrue = append(untrue, `review_pull_request|must approve|approvals|you approve`)
		}
		m := office.Manifest(firm, nil)
		pattern := regexp.MustCompile("(?i)" + strings.Join(untrue, "|"))
		kind := fmt.Sprintf("team of %d, hiring %s, access %s, production %s, review %v", len(firm.Team), firm.Hiring, firm.Access, firm.Production, firm.Review)
		for name, text := range m.GetPrompts() {
			if found := pattern.FindString(text); found != "" || !strings.HasSuffix(strings.TrimSpace(text), ".") {
				t.Errorf("%s: the prompt of %s is cut short, or says %q", kind, name, found)
			}
		}
		for name, text := range m.GetTools() {
			if found := pattern.FindString(name + text); found != "" {
				t.Errorf("%s: the tool %s says %q", kind, name, found)
			}
		}
	}
}

func TestAFirmsOwnHandbookReplacesTheCharterAndTheHandbook(t *testing.T) {
	for _, c := range []struct{ harness, handbook, wantSystem, wantSkill string }{
		{"builtin", "Be kind at {{firm}}.", "Firm: acme\n\nBe kind at acme.\n\n# Your job", ""},
		{"builtin", "", "Firm: acme\n\n# Your job", ""},
		{"pi", "acme", "Firm: acme\n\nYour skill named handbook says how work is done here. Read it before you first act.\n\n# Your job", "acme"},
		{"pi", "", "Firm: acme\n\n# Your job", ""},
	} {
		firm, f := baseSpec(), officetest.New()
		firm.Defaults.Harness, firm.Handbook = c.harness, &c.handbook
		if _, err := f.Do(office.Kickoff{Spec: firm}); err != nil {
			t.Fatal(err)
		}
		if brief, _ := office.Briefing(f, "ines"); !strings.Contains(brief.System, c.wantSystem) || brief.Handbook != c.wantSkill {
			t.Errorf("%s with the handbook %q has the skill %q, and the prompt\n%s", c.harness, c.handbook, brief.Handbook, brief.System)
		}
	}
}

func TestAMembersSettingsComeBeforeThoseOfItsRole(t *testing.T) {
	firm := baseSpec()
	firm.Hiring, firm.Defaults.Model = spec.Closed, ""
	firm.Roles = map[string]*api.RoleSpec{
		"ceo":      {Model: "anthropic/boss"},
		"engineer": {Model: "local/small", BaseUrl: "http://10.1.0.5:8000", Prompt: "The role's prompt.", Memory: 1 << 30},
		"designer": {Model: "gemini/unused"},
	}
	firm.Team = []*api.Member{
		{Name: "Sam", Role: "engineer", Budget: 10, Settings: &api.RoleSpec{Model: "openai/big", Prompt: "Sam's prompt.", Tools: []string{"send_mail"}}},
		{Name: "Kim", Role: "engineer", Budget: 10, Settings: &api.RoleSpec{Memory: 2 << 30}},
	}
	if err := spec.Check(firm); err != nil {
		t.Fatal(err)
	}
	m := office.Manifest(firm, nil)
	var memory []int64
	for _, p := range spec.ExpectedProfiles(firm) {
		memory = append(memory, p.GetMemory()>>30)
	}
	got := fmt.Sprint(m.GetModels(), spec.Models(firm), memory, m.GetSettings().GetTeam()[0].GetSettings().GetTools(), spec.KeylessServers(firm))
	want := "map[ceo:anthropic/boss team.kim:local/small team.sam:openai/big] [anthropic/boss openai/big local/small] [0 0 1 2] [send_mail] [10.1.0.5:8000]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if !strings.HasSuffix(m.GetPrompts()["team.sam"], "Sam's prompt.") || !strings.HasSuffix(m.GetPrompts()["team.kim"], "The role's prompt.") {
		t.Errorf("the members' prompts are %q", m.GetPrompts())
	}
}
