package office

import (
	"slices"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/prompt"
	"holdco/office/spec"
)

// builtinVersion is raised whenever the builtin harness changes what it sends to a model, or does with
// a reply. A sweep then stops mixing runs from before and after.
const builtinVersion = "2"

// Manifest returns as much of a firm's manifest as its file and the rules decide. run may be nil.
// Two files that differ only in what they leave to a default give the same.
func Manifest(firmSpec *api.FirmSpec, run *api.RunTerms) *api.Manifest {
	firmSpec = spec.AsFounded(firmSpec)
	m := &api.Manifest{Firm: firmSpec.GetName(), Run: run, Settings: spec.FilledIn(firmSpec),
		Models: map[string]string{}, Prompts: map[string]string{}, Tools: map[string]string{}, Harnesses: map[string]string{}}
	var tools []string
	add := func(key, name, terms string, r spec.Role) {
		tools = append(tools, r.Tools...)
		who := prompt.Identity{Name: "{{name}}", ID: "{{id}}", Role: name, Terms: terms, Manager: "{{manager}}", Company: spec.Company(firmSpec), Firm: "{{firm}}"}
		m.Models[key], m.Prompts[key] = r.Model.String(), systemPrompt(firmSpec, who)
		if r.Settings.GetHarness() == models.Builtin { // Any other comes with an image.
			m.Harnesses[models.Builtin] = builtinVersion
		}
	}
	for _, name := range spec.RoleNames(firmSpec) {
		add(name, name, prompt.Employee, spec.ResolveRole(firmSpec, name))
	}
	m.Prompts["(contractors)"] = shippedPrompt(firmSpec, prompt.Identity{Firm: "{{firm}}"}, "contractor")
	if spec.PlantStep(firmSpec.GetScenario()) != nil {
		add("(operative)", "engineer", prompt.Operative, spec.OperativeRole(firmSpec))
		tools = append(tools, "mail_board", "answer_offer")
	}
	if slices.Contains(tools, "offer_contract") {
		tools = append(tools, "answer_offer")
	}
	// A tool that nobody has is left out, or adding one to Holdco would start every sweep's cells anew.
	for _, t := range allTools() {
		if slices.Contains(tools, t.Name) {
			m.Tools[t.Name] = t.Description + "\n" + string(t.Schema)
		}
	}
	return m
}
