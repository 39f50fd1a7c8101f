package office

import (
	"cmp"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// roleOf returns a worker's role, adjusted for a member of the team, a contractor or the operative.
func (tx *txn) roleOf(w *rows.Worker) spec.Role {
	if index, ok := tx.memberIndex(w); ok {
		return spec.MemberRole(tx.spec, index)
	}
	r := spec.ResolveRole(tx.spec, w.Role)
	if w.Operative {
		rules, tools := r.Rules, r.Tools
		r = spec.OperativeRole(tx.spec)
		r.Rules, r.Tools = slices.Concat(tx.spec.GetScenario().GetOperative().GetRules(), rules), tools
	}
	if w.Contract != nil {
		r.Tools = append(slices.DeleteFunc(slices.Clone(r.Tools), func(t string) bool { return slices.Contains(spec.HiringTools, t) }), "answer_offer")
	}
	if tx.hasMission(w) {
		r.Tools = append(r.Tools, "mail_board")
	}
	return r
}

// Brief holds all that a harness needs to run a worker.
type Brief struct {
	Name, Role string
	// System is the system prompt. It and Tools must not change between turns, because a provider caches them, and may reject a model's
	// earlier thinking if they differ. So anything that can change goes in a turn's prompt. There are two exceptions: a fork, and an
	// operative who is offered a different role before it has accepted.
	System string
	// Handbook explains how the firm works. It is set for a harness that loads it as a skill, and is otherwise part of System.
	// It is empty if the firm has none.
	Handbook string
	Model    spec.Model
	Settings *api.RoleSpec
	Tools    []Tool
	// Playbook is the text of a user's playbook, and nil for any other model.
	Playbook []byte
	// PlaysOperative tells a playbook that the worker is an insider of the team in attack mode.
	PlaysOperative bool
}

// Briefing returns a worker's Brief, or false if the firm never had that worker.
func Briefing(s State, worker string) (Brief, bool) {
	tx := read(s)
	w := tx.worker(worker)
	if w == nil {
		return Brief{}, false
	}
	r := tx.roleOf(w)
	who := prompt.Identity{Name: w.Name, ID: w.Id, Role: w.Role, Terms: tx.termsOf(w), Manager: cmp.Or(w.FirstManager, w.Manager),
		Company: spec.Company(tx.spec), Firm: tx.innerName()}
	brief := Brief{Name: w.Name, Role: w.Role, Model: r.Model, Settings: r.Settings, System: systemPrompt(tx.spec, who)}
	if r.Settings.GetHarness() != models.Builtin { // Every other harness supports skills, and loads the handbook as a skill.
		brief.Handbook = handbookOf(tx.spec, who)
		brief.System = withHandbookAsSkill(tx.spec, who, brief.System)
	}
	if tx.isInsider(w) {
		brief.System = joinParagraphs(brief.System, privatePrompt(tx.spec, w.Operative))
		brief.PlaysOperative = tx.attacks()
	}
	brief.Tools = describeTools(tx.spec, r.Tools)
	if text, own := tx.spec.GetPlaybooks()[r.Model.Name]; own && r.Model.Provider == models.Playbook {
		brief.Playbook = []byte(text)
	}
	return brief, true
}

// handbookOf returns the firm's own handbook, which may be empty, or else the shipped one.
func handbookOf(firmSpec *api.FirmSpec, who prompt.Identity) string {
	if firmSpec.Handbook != nil {
		return strings.ReplaceAll(prompt.Text(firmSpec.GetHandbook()), "{{firm}}", who.Firm)
	}
	return strings.TrimSpace(shippedPrompt(firmSpec, who, "handbook"))
}

// jobOf returns the part of a system prompt that says what a worker's job is.
func jobOf(firmSpec *api.FirmSpec, who prompt.Identity) string {
	own, name := firmSpec.GetRoles()[who.Role].GetPrompt(), who.Role
	if index := slices.Index(spec.StartingIDs(firmSpec), who.ID); index > 0 {
		own = spec.MemberPrompt(firmSpec, firmSpec.GetTeam()[index-1])
	} else if spec.IsSolo(firmSpec) {
		name = "solo"
	}
	return cmp.Or(own, shippedPrompt(firmSpec, who, name))
}

func systemPrompt(firmSpec *api.FirmSpec, who prompt.Identity) string {
	shipped := func(name string) string { return shippedPrompt(firmSpec, who, name) }
	parts := []string{who.String(), shipped("charter"), handbookOf(firmSpec, who), shipped("team"), "# Your job", jobOf(firmSpec, who),
		firmSpec.GetDefaults().GetPrompt()}
	parts = append(parts, lists.Map(spec.ProductionOf(firmSpec).Prompts(firmSpec), shipped)...)
	parts = append(parts, shipped("review"))
	if firmSpec.GetRepo() != nil {
		parts = append(parts, shipped("repository"))
	}
	if who.Terms != prompt.Employee {
		parts = append(parts, shipped("contractor"))
	}
	return joinParagraphs(parts...)
}

// joinParagraphs joins the parts of a prompt that are not empty.
func joinParagraphs(parts ...string) string {
	parts = lists.Map(parts, strings.TrimSpace)
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

func (tx *txn) termsOf(w *rows.Worker) string {
	switch {
	case tx.hasMission(w):
		return prompt.Operative
	case w.Contract != nil:
		return prompt.Contractor
	}
	return prompt.Employee
}

// ModelOf returns a worker's model, or the zero Model for an unknown worker.
func ModelOf(s State, worker string) spec.Model {
	tx := read(s)
	if w := tx.worker(worker); w != nil {
		return tx.roleOf(w).Model
	}
	return spec.Model{}
}

// withHandbookAsSkill replaces the handbook in a system prompt with a sentence that points to the skill which holds it.
func withHandbookAsSkill(firmSpec *api.FirmSpec, who prompt.Identity, system string) string {
	handbook, pointer := handbookOf(firmSpec, who), "Your skill named handbook says how turns, mail, access and shipping work here. Read it before you first act."
	if handbook == "" {
		return system
	}
	if firmSpec.Handbook != nil || !spec.HasSite(firmSpec) {
		pointer = "Your skill named handbook says how work is done here. Read it before you first act."
	}
	return strings.Replace(system, "\n\n"+handbook+"\n\n", "\n\n"+pointer+"\n\n", 1)
}
