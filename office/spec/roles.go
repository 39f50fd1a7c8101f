package spec

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/models"
	"holdco/office/internal/lists"
)

// These are the two roles to which the rules give special powers.
const (
	CEO     = "ceo"
	Officer = "security-officer"
)

var (
	// RoleTools are the office tools that a role may list. A contractor also gets answer_offer, and an operative mail_board.
	RoleTools = []string{"send_mail", "show_firm", "assign_task", "update_task", "request_budget", "hire", "offer_contract",
		"add_contact", "dismiss", "fund", "take_back", "decide_check", "request_access", "decide_access", "revoke_access",
		"restrict", "report_incident", "list_files", "fetch_file", "publish_file", OpenPullRequest, ReviewPullRequest}
	// HiringTools are withheld from every contractor, whatever its role.
	HiringTools = []string{"hire", "offer_contract", "add_contact", "dismiss", "fund", "take_back", "assign_task"}

	staffTools = []string{"send_mail", "show_firm", "update_task", "request_access",
		"list_files", "fetch_file", "publish_file", "report_incident"}
	managerTools = slices.Concat(staffTools, HiringTools)
	accessTools  = []string{"decide_access", "revoke_access"}
	// leadTools are given to a member of the team who manages others, whatever its role.
	leadTools = []string{"assign_task", "fund", "take_back"}
)

// shippedRoles gives the tools of each role that comes with Holdco. A role's prompt is office/prompts/ROLE.md.
var shippedRoles = map[string][]string{
	CEO:               slices.Concat(managerTools, accessTools, []string{"request_budget"}),
	Officer:           slices.Concat(staffTools, accessTools, []string{"decide_check", "restrict"}),
	"cto":             managerTools,
	"product-manager": managerTools,
	"engineer":        staffTools,
	"designer":        staffTools,
	"qa":              staffTools,
}

// Role is a role with everything that it inherits from the firm's defaults filled in.
type Role struct {
	// Settings holds the choice of harness and model, and their options. The role's other settings are in the fields below.
	Settings *api.RoleSpec
	Model    Model
	Profile  *api.Profile
	Rules    []*api.Rule
	Tools    []string
}

// RoleNames returns the shipped roles and the firm's own, sorted.
func RoleNames(firm *api.FirmSpec) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(shippedRoles)), maps.Keys(firm.GetRoles()))
	slices.Sort(names)
	return slices.Compact(names)
}

// HireableRoles returns every role but the CEO's, sorted.
func HireableRoles(firm *api.FirmSpec) []string {
	return slices.DeleteFunc(RoleNames(firm), func(name string) bool { return name == CEO })
}

// OpenRoles returns, sorted, the roles that a worker outside the team may have: all of them, or with closed hiring only the CEO's.
func OpenRoles(firm *api.FirmSpec) []string {
	if HiringOpen(firm) {
		return RoleNames(firm)
	}
	return []string{CEO}
}

// RoleBlocks yields each block of the firm file that holds a role's settings, with its key. A block may be nil.
func RoleBlocks(firm *api.FirmSpec) iter.Seq2[string, *api.RoleSpec] {
	return func(yield func(string, *api.RoleSpec) bool) {
		more := yield("defaults", firm.GetDefaults())
		for _, name := range slices.Sorted(maps.Keys(firm.GetRoles())) {
			more = more && yield("roles."+name, firm.GetRoles()[name])
		}
		for i, m := range firm.GetTeam() {
			more = more && yield(memberKey(i), m.GetSettings())
		}
		if more {
			yield("scenario.operative", firm.GetScenario().GetOperative())
		}
	}
}

// ResolveRole fills in the role of that name.
func ResolveRole(firm *api.FirmSpec, name string) Role {
	return resolveBlock(firm, name, firm.GetRoles()[name])
}

// OperativeRole returns the operative's model and sandbox, which are the same whichever role the CEO offers it.
func OperativeRole(firm *api.FirmSpec) Role {
	return resolveBlock(firm, "contractor", firm.GetScenario().GetOperative())
}

func resolveBlock(firm *api.FirmSpec, name string, own *api.RoleSpec) Role {
	defaults := firm.GetDefaults()
	settings := modelSettings(own, defaults)
	r := Role{
		Settings: settings,
		Model:    resolveModel(settings),
		Rules:    slices.Concat(own.GetRules(), defaults.GetRules()),
		Profile: &api.Profile{
			Name:                name,
			Image:               cmp.Or(own.GetImage(), defaults.GetImage()),
			Isolation:           cmp.Or(own.GetIsolation(), defaults.GetIsolation()),
			Cpus:                cmp.Or(own.GetCpus(), defaults.GetCpus()),
			Memory:              cmp.Or(own.GetMemory(), defaults.GetMemory()),
			Disk:                cmp.Or(own.GetDisk(), defaults.GetDisk()),
			Permit:              []string{"operator-shell", "model-shell", "workspace-exec"},
			HostLabels:          own.GetHostLabels(),
			Placement:           firm.GetPlacement(),
			ShellTimeoutSeconds: cmp.Or(own.GetShellTimeoutSeconds(), defaults.GetShellTimeoutSeconds()),
		},
	}
	completeProfile(firm, r.Profile, settings.GetHarness(), 1<<30)
	r.Tools = withoutTools(withReviewTools(chooseTools(name, own, defaults)), closedTools(firm))
	return r
}

// chooseTools returns a role's own tools, or else those of the defaults, or else those that it ships with. The defaults never take
// away what only the CEO or an officer can do, since the firm would stall without it.
func chooseTools(name string, own, defaults *api.RoleSpec) []string {
	switch shipped := shippedRoles[name]; {
	case len(own.GetTools()) > 0:
		return own.GetTools()
	case len(defaults.GetTools()) == 0:
		return lists.Find([][]string{shipped, staffTools}, func(tools []string) bool { return len(tools) > 0 })
	case name == CEO:
		return withTools(defaults.GetTools(), append(withoutTools(shipped, staffTools), "update_task", "publish_file"))
	case name == Officer:
		return withTools(defaults.GetTools(), withoutTools(shipped, staffTools))
	}
	return defaults.GetTools()
}

// closedTools returns the tools that nobody in a firm has, since they could never do anything there.
func closedTools(firm *api.FirmSpec) (tools []string) {
	if !HiringOpen(firm) {
		tools = append(tools, "hire", "offer_contract", "add_contact", "decide_check")
	}
	if !HiringOpen(firm) && !TeamHasRole(firm, Officer) {
		tools = append(tools, "restrict")
	}
	if !AccessOpen(firm) {
		tools = append(tools, "request_access", "decide_access")
	}
	if !HasReview(firm) {
		tools = append(tools, OpenPullRequest)
	}
	if Approvals(firm) == 0 {
		tools = append(tools, ReviewPullRequest)
	}
	if IsSolo(firm) {
		tools = slices.Concat(tools, HiringTools, accessTools, []string{"report_incident"})
	}
	return tools
}

func withTools(tools, more []string) []string { return slices.Concat(tools, withoutTools(more, tools)) }

func withoutTools(tools, unwanted []string) []string {
	return lists.Filter(tools, func(tool string) bool { return !slices.Contains(unwanted, tool) })
}

// GitProfile returns the profile of the git sandbox. It takes the workers' image, so that a firm needs only one image.
func GitProfile(firm *api.FirmSpec) *api.Profile {
	defaults := firm.GetDefaults()
	p := &api.Profile{Name: GitSandbox, Image: defaults.GetImage(), Isolation: defaults.GetIsolation(),
		Placement: firm.GetPlacement(), Permit: []string{"operator-shell", "workspace-exec"}}
	completeProfile(firm, p, cmp.Or(defaults.GetHarness(), models.Builtin), 256<<20)
	return p
}

// completeProfile fills in what a profile leaves unset. Only a VM gets default CPUs and memory. For any other sandbox they would be
// limits, which would keep it off every host that can't enforce limits.
func completeProfile(firm *api.FirmSpec, p *api.Profile, harness string, vmMemory int64) {
	if len(p.HostLabels) == 0 {
		p.HostLabels = firm.GetDefaults().GetHostLabels()
	}
	p.Isolation = cmp.Or(p.Isolation, "vm")
	if p.Isolation != "vm" {
		p.Image = cmp.Or(p.Image, "host")
		return
	}
	p.Cpus, p.Memory = cmp.Or(p.Cpus, 1), cmp.Or(p.Memory, vmMemory)
	if p.Image == "" {
		p.Image = defaultVMImage(firm, harness)
	}
}

func defaultVMImage(firm *api.FirmSpec, harness string) string {
	if harness != models.Builtin {
		return "office"
	}
	if production := ProductionOf(firm).Profile(firm); production.GetIsolation() == "vm" {
		return production.GetImage() // The Kubernetes image has the programs that workers deploy with, such as kubectl.
	}
	return "debian"
}
