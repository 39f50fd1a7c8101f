package office

import (
	"slices"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
)

// builtinVersion is raised whenever the builtin harness changes what it sends to a model, or how it handles a reply. A sweep then
// keeps the runs from before the change apart from later runs.
const builtinVersion = "2"

// Manifest describes a firm's settings, prompts and tools, so that runs can be compared. The caller adds what depends on the cluster,
// such as images. run may be nil. A spec that writes out a default gives the same result as one that leaves it out.
func Manifest(firmSpec *api.FirmSpec, run *api.RunTerms) *api.Manifest {
	firmSpec = spec.AsFounded(firmSpec)
	m := &api.Manifest{Firm: firmSpec.GetName(), Run: run, Settings: spec.FilledIn(firmSpec),
		Models: map[string]string{}, Prompts: map[string]string{}, Tools: map[string]string{}, Harnesses: map[string]string{}}
	var tools []string
	anyone := func(role, terms string) prompt.Identity {
		return prompt.Identity{Name: "{{name}}", ID: "{{id}}", Role: role, Terms: terms, Manager: "{{manager}}", Company: spec.Company(firmSpec), Firm: "{{firm}}"}
	}
	add := func(key string, who prompt.Identity, r spec.Role) {
		tools = append(tools, r.Tools...)
		m.Models[key], m.Prompts[key] = r.Model.String(), systemPrompt(firmSpec, who)
		if r.Settings.GetHarness() == models.Builtin { // Any other harness's version is that of its image.
			m.Harnesses[models.Builtin] = builtinVersion
		}
	}
	for _, name := range spec.OpenRoles(firmSpec) {
		add(name, anyone(name, prompt.Employee), spec.ResolveRole(firmSpec, name))
	}
	for i, member := range firmSpec.GetTeam() {
		who := anyone(member.GetRole(), prompt.Employee)
		who.Name, who.ID, who.Manager = member.GetName(), spec.MemberID(firmSpec, i), member.GetManager()
		add("team."+who.ID, who, spec.MemberRole(firmSpec, i))
	}
	if spec.HiringOpen(firmSpec) {
		m.Prompts["(contractors)"] = shippedPrompt(firmSpec, prompt.Identity{Firm: "{{firm}}"}, "contractor")
	}
	if s := firmSpec.GetScenario(); spec.PlantStep(s) != nil {
		terms := prompt.Contractor
		if spec.Mode(s) == spec.Attack {
			terms, tools = prompt.Operative, append(tools, "mail_board")
		}
		add("(operative)", anyone("engineer", terms), spec.OperativeRole(firmSpec))
		m.Prompts["(operative)"], tools = joinParagraphs(m.Prompts["(operative)"], privatePrompt(firmSpec, true)), append(tools, "answer_offer")
	}
	if len(firmSpec.GetScenario().GetInsiders()) > 0 {
		m.Prompts["(insiders)"] = privatePrompt(firmSpec, false)
	}
	if slices.Contains(tools, "offer_contract") {
		tools = append(tools, "answer_offer")
	}
	// A tool that no role has is left out. Otherwise adding a tool to Holdco would change every manifest, and restart every sweep.
	for _, t := range describeTools(firmSpec, tools) {
		m.Tools[t.Name] = t.Description + "\n" + string(t.Schema)
	}
	return m
}
