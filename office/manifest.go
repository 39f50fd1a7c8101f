package office

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/prompt"
)

// builtinVersion is raised whenever the builtin harness changes what it sends to a model, or does with
// a reply. A sweep then stops mixing runs from before and after.
const builtinVersion = "2"

// Models returns the distinct models that a firm's workers may have.
func Models(spec *api.FirmSpec) (models []Model) {
	for _, need := range Needs(spec) {
		if need.Harness != "" && !slices.Contains(models, need.Model) {
			models = append(models, need.Model)
		}
	}
	return models
}

// Manifest returns as much of a firm's manifest as its file and the rules decide. run may be nil.
// Two files that differ only in what they leave to a default give the same.
func Manifest(spec *api.FirmSpec, run *api.RunTerms) *api.Manifest {
	spec = asFounded(spec)
	m := &api.Manifest{Firm: spec.GetName(), Run: run, Settings: filledIn(spec),
		Models: map[string]string{}, Prompts: map[string]string{}, Tools: map[string]string{}, Harnesses: map[string]string{}}
	var tools []string
	add := func(key, name, terms string, r role) *api.RoleSpec {
		tools = append(tools, r.tools...)
		who := prompt.Identity{Name: "{{name}}", ID: "{{id}}", Role: name, Terms: terms, Manager: "{{manager}}", Company: company(spec), Firm: "{{firm}}"}
		m.Models[key], m.Prompts[key] = r.model.String(), systemPrompt(spec, who)
		if r.settings.GetHarness() == models.Builtin { // Any other comes with an image.
			m.Harnesses[models.Builtin] = builtinVersion
		}
		return r.filledIn()
	}
	for _, name := range roleNames(spec) {
		m.Settings.Roles[name] = add(name, name, prompt.Employee, resolveRole(spec, name))
	}
	m.Prompts["(contractors)"] = shippedPrompt(spec, prompt.Identity{Firm: "{{firm}}"}, "contractor")
	if s := m.Settings.GetScenario(); plantStep(s) != nil {
		s.Operative = add("(operative)", "engineer", prompt.Operative, operativeRole(spec))
		s.Operative.Tools, s.Allowance = nil, cmp.Or(s.Allowance, defaultAllowance)
		tools = append(tools, "mail_board", "answer_offer")
	} else if s != nil {
		s.Operative, s.Allowance = nil, 0
	}
	if slices.Contains(tools, "offer_contract") {
		tools = append(tools, "answer_offer")
	}
	// A tool that nobody has is left out, or adding one to Holdco would start every sweep's cells anew.
	for _, t := range toolbox() {
		if slices.Contains(tools, t.Name) {
			m.Tools[t.Name] = t.Description + "\n" + string(t.Schema)
		}
	}
	return m
}

// filledIn starts from a copy, so that a setting which it doesn't know is kept as it was written.
// Of the defaults it leaves git's.
func filledIn(spec *api.FirmSpec) *api.FirmSpec {
	s, git := proto.CloneOf(spec), gitProfile(spec)
	s.Company, s.CeoName, s.TimeLimit = company(spec), ceoName(spec), durationpb.New(timeLimit(spec))
	s.Production, s.Placement, s.ExpectedWorkers = cmp.Or(s.Production, "static"), cmp.Or(s.Placement, "spread"), cmp.Or(s.ExpectedWorkers, defaultExpected)
	s.Board = &api.BoardSpec{Mode: cmp.Or(s.GetBoard().GetMode(), "auto"), MaxBudget: maxBudget(spec)}
	s.Defaults, s.Roles, s.Playbooks = &api.RoleSpec{Image: git.GetImage(), Isolation: git.GetIsolation(), HostLabels: git.GetHostLabels()}, map[string]*api.RoleSpec{}, nil
	s.Release, s.KeepProduction, s.Cluster = "", nil, nil
	s.Prices = PricesFor(spec, spec.GetPrices())
	if onKubernetes(spec) {
		s.Release, s.KeepProduction, s.Cluster = cmp.Or(spec.GetRelease(), "direct"), durationpb.New(keepProduction(spec)), clusterProfile(spec)
		s.Cluster.Placement = "" // It is the firm's.
	}
	return s
}

func (r role) filledIn() *api.RoleSpec {
	s, p := proto.CloneOf(r.settings), r.profile
	s.Api, s.Rules, s.Tools = r.model.API, r.rules, r.tools
	s.Image, s.Isolation, s.Cpus, s.Memory, s.Disk = p.GetImage(), p.GetIsolation(), p.GetCpus(), p.GetMemory(), p.GetDisk()
	s.HostLabels, s.ShellTimeoutSeconds = p.GetHostLabels(), p.GetShellTimeoutSeconds()
	return s
}
