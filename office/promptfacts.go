package office

import (
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/template"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
)

// This file fits the shipped prompts and the descriptions of tools to one firm, so that they say only what is true there.

//go:embed prompts/*.md
var promptFiles embed.FS

// promptTemplates holds the files of prompts/, each of which is a template of promptFacts.
var promptTemplates = sync.OnceValue(func() *template.Template { return template.Must(template.ParseFS(promptFiles, "prompts/*.md")) })

// promptFacts is what a shipped prompt may depend on. None of it changes while a firm runs, since a system prompt must not.
type promptFacts struct {
	firm *api.FirmSpec
	who  prompt.Identity

	// Firm is the firm's name in its host names.
	Firm string
	// Hiring and Access say whether each is open.
	Hiring, Access bool
	// Team says that the firm starts with a team, and Solo that the CEO is the only worker that it can ever have.
	Team, Solo bool
	// Officer says that the team has a security officer.
	Officer bool
	// Granted says that the firm file grants something to someone.
	Granted bool
	// Site says that the firm has a product site, Repo that its repository starts with commits, and Handbook that it has the shipped handbook.
	Site, Repo, Handbook bool
	// Review says that only a pull request changes main, and Approvals how many colleagues must approve one.
	Review    bool
	Approvals int

	steps int
}

func factsOf(firm *api.FirmSpec, who prompt.Identity) *promptFacts {
	return &promptFacts{firm: firm, who: who, Firm: who.Firm, Hiring: spec.HiringOpen(firm), Access: spec.AccessOpen(firm),
		Team: len(firm.GetTeam()) > 0, Solo: spec.IsSolo(firm), Officer: spec.TeamHasRole(firm, spec.Officer), Granted: hasStartingGrants(firm),
		Site: spec.HasSite(firm), Repo: firm.GetRepo() != nil, Handbook: firm.Handbook == nil, Review: spec.HasReview(firm), Approvals: spec.Approvals(firm)}
}

func hasStartingGrants(firm *api.FirmSpec) bool {
	return len(firm.GetCeoGrants()) > 0 || slices.ContainsFunc(firm.GetTeam(), func(m *api.Member) bool { return len(m.GetGrants()) > 0 })
}

// Step returns the next number of a list, some of whose steps a firm may lack.
func (f *promptFacts) Step() int {
	f.steps++
	return f.steps
}

// Roles lists the roles that can be hired.
func (f *promptFacts) Roles() string { return strings.Join(spec.HireableRoles(f.firm), ", ") }

// Leads reports whether the reader is the manager of a member of the team.
func (f *promptFacts) Leads() bool {
	return slices.ContainsFunc(f.firm.GetTeam(), func(m *api.Member) bool { return m.GetManager() == f.who.ID })
}

// People describes each worker that the firm starts with. A manager also sees the titles of the first tasks that were given in its name.
func (f *promptFacts) People() []string {
	reader := f.who.ID
	if f.who.Role == spec.CEO {
		reader = spec.CEOID(f.firm)
	}
	people := []string{fmt.Sprintf("%s: %s (%s)", spec.CEOID(f.firm), spec.CEOName(f.firm), spec.CEO)}
	for i, m := range f.firm.GetTeam() {
		line := fmt.Sprintf("%s: %s (%s), who reports to %s", spec.MemberID(f.firm, i), m.GetName(), m.GetRole(), m.GetManager())
		if title := firstTitle(m); m.GetManager() == reader && title != "" {
			line += fmt.Sprintf(", and has been given the task %q in your name", title)
		} else if m.GetManager() == reader {
			line += ", and starts with no task"
		}
		people = append(people, line)
	}
	return people
}

// shippedPrompt returns the file NAME.md of prompts/ as one worker of a firm reads it. It returns "" for a role that a user has
// defined, which has no file and brings its own prompt.
func shippedPrompt(firmSpec *api.FirmSpec, who prompt.Identity, name string) string {
	var text strings.Builder
	if t := promptTemplates().Lookup(name + ".md"); t != nil {
		_ = t.Execute(&text, factsOf(firmSpec, who)) // A test renders each file for every kind of firm, and a Builder never fails.
	}
	return text.String()
}

// describeTools returns the named office tools as the workers of a firm see them.
func describeTools(firm *api.FirmSpec, names []string) []Tool {
	var pairs []string
	if spec.IsSolo(firm) {
		pairs = append(pairs, "Mail colleagues or The Board. Each reader wakes and spends tokens, so send no thanks or acknowledgements.", "Mail The Board.",
			"Worker ids, or board", "board", "Show the people, with their ids, tokens and grants", "Show your tokens and grants")
	}
	if !spec.HiringOpen(firm) {
		pairs = append(pairs, "Whom you will hire, with what budget", "Who will spend the tokens, and how many each", ", or end their contract", "")
	}
	if !spec.HiringOpen(firm) && !spec.TeamHasRole(firm, spec.Officer) {
		pairs = append(pairs, "Tell security and The Board", "Tell the CEO and The Board")
	}
	if !spec.AccessOpen(firm) {
		pairs = append(pairs, " pending requests;", "")
	}
	if spec.HasReview(firm) {
		pairs = append(pairs, "write pushes branches, and admin pushes main and tags", "and write pushes branches", `"read","write","admin"`, `"read","write"`)
	}
	if spec.Approvals(firm) == 0 {
		pairs = append(pairs, "Colleagues must approve it first.", "It needs no approval.", "Worker ids; by default, all who could review", "Not needed here")
	}
	if !spec.HasSite(firm) {
		pairs = append(pairs, ", as one commit, and released", ", as one commit")
	}
	reword := strings.NewReplacer(pairs...).Replace
	return lists.Map(lists.Filter(allTools(), func(t tool) bool { return slices.Contains(names, t.Name) }), func(t tool) Tool {
		return Tool{Name: t.Name, Description: reword(t.Description), Schema: json.RawMessage(reword(string(t.Schema)))}
	})
}
