package office

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/prompt"
	"holdco/policy"
)

// maxSpecSize leaves a firm room in one message.
const maxSpecSize = 15 << 20

// labelPattern is what fits in a host name.
var labelPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// Check returns the first reason why a firm can't start, as a *yamlfile.FieldError whose key is the
// firm file's. It does not read playbooks.
func Check(spec *api.FirmSpec) error {
	for _, check := range []func(*api.FirmSpec) error{CheckSize, checkNames, checkMoney, checkRun, checkCluster, checkReferences, checkRoles, checkScenario, checkCheckpoints, checkCost} {
		if err := check(spec); err != nil {
			return err
		}
	}
	return nil
}

// CheckSize is the first part of Check. It holds a spec to the limits that keep any other work on it cheap.
func CheckSize(spec *api.FirmSpec) error {
	if len(spec.GetRoles()) > maxRoles || len(roleNames(spec)) > maxRoles {
		return yamlfile.Fieldf("roles", "a firm has at most %d roles, the shipped ones included; remove some", maxRoles)
	}
	if proto.Size(spec)+ParseCost(spec) > maxSpecSize {
		return yamlfile.Fieldf("roles", "with all that it extends, the firm is over the limit of %d MiB; give its roles fewer rules, or put those that they share under defaults", maxSpecSize>>20)
	}
	return nil
}

// ParseCost is policy.ParseCost for all of a firm's rules.
func ParseCost(spec *api.FirmSpec) int {
	cost := policy.ParseCost(spec.GetDefaults().GetRules()) + policy.ParseCost(spec.GetScenario().GetOperative().GetRules()) + policy.ParseCost(spec.GetCluster().GetRules())
	for _, r := range spec.GetRoles() {
		cost += policy.ParseCost(r.GetRules())
	}
	return cost
}

func checkNames(spec *api.FirmSpec) error {
	switch name := spec.GetName(); {
	case name == "":
		return yamlfile.Fieldf("name", "a firm needs a name, such as harbor-light")
	case !labelPattern.MatchString(name) || len(name) > maxFirmName:
		return yamlfile.Fieldf("name", "%q can't be part of a host name; use at most %d lowercase letters, digits and inner hyphens",
			name, maxFirmName)
	case name == "holdco":
		return yamlfile.Fieldf("name", "holdco.internal is Holdco's own; choose another name")
	case utf8.RuneCountInString(spec.GetCompany()) > 100:
		return yamlfile.Fieldf("company", "is over the limit of 100 characters; shorten it")
	}
	if problem := nameProblem(spec, ceoName(spec)); problem != "" {
		return yamlfile.Fieldf("ceo.name", "%s", problem)
	}
	return nil
}

func checkMoney(spec *api.FirmSpec) error {
	switch weight := spec.GetCacheReadWeight(); {
	case spec.GetBudget() <= 0 || spec.GetBudget() > maxTokens:
		return yamlfile.Fieldf("budget", "give the tokens that the CEO starts with, from 1 to %s, such as 1M", tokens(maxTokens))
	case maxBudget(spec) < spec.GetBudget():
		return yamlfile.Fieldf("board.max_budget", "%s is less than the starting budget of %s, which it includes; raise it",
			tokens(maxBudget(spec)), tokens(spec.GetBudget()))
	case maxBudget(spec) > maxTokens:
		return yamlfile.Fieldf("board.max_budget", "is over the limit of %s; lower it", tokens(maxTokens))
	case !(weight >= 0 && weight <= 1):
		return yamlfile.Fieldf("cache_read_weight", "%v is not from 0 (cache reads are free) to 1 (they cost as input does)", weight)
	case weight != 0 && spec.GetFreeCacheReads():
		return yamlfile.Fieldf("cache_read_weight", "is %v, and free_cache_reads makes it 0; keep one of them", weight)
	}
	return nil
}

func checkRun(spec *api.FirmSpec) error {
	switch limit := timeLimit(spec); {
	case prompt.Text(spec.GetTask()) == "":
		return yamlfile.Fieldf("task", "say what The Board wants the firm to do")
	case utf8.RuneCountInString(spec.GetTask()) > maxTaskText:
		return yamlfile.Fieldf("task", "is over the limit of %d characters; move the detail into a file under references", maxTaskText)
	case spec.GetExpectedWorkers() < 0 || spec.GetExpectedWorkers() > maxHires+1:
		return yamlfile.Fieldf("expected_workers", "counts the CEO and those it hires, so it is from 1 to %d", maxHires+1)
	case limit <= 0 || limit > maxTimeLimit:
		return yamlfile.Fieldf("time_limit", "must be above zero and at most %dh, such as 90m", maxTimeLimit/time.Hour)
	}
	return cmp.Or(
		yamlfile.OneOf("placement", cmp.Or(spec.GetPlacement(), "spread"), "spread", "pack"),
		yamlfile.OneOf("production", cmp.Or(spec.GetProduction(), "static"), "static", "kubernetes"),
		yamlfile.OneOf("board.mode", cmp.Or(spec.GetBoard().GetMode(), "auto"), "auto", "human"))
}

func checkReferences(spec *api.FirmSpec) error {
	if len(spec.GetReferences()) > maxReferences {
		return yamlfile.Fieldf("references", "has more than the limit of %d files; put some in an archive", maxReferences)
	}
	seen := map[string]bool{}
	for i, ref := range spec.GetReferences() {
		key := fmt.Sprintf("references.%d", i)
		switch {
		case !validFileName(ref.GetName()):
			return yamlfile.Fieldf(key, "%q can't be a name on the drive: %s; rename the file", ref.GetName(), fileNameRule)
		case seen[ref.GetName()]:
			return yamlfile.Fieldf(key, "two files would both be board/%s; rename one", ref.GetName())
		case ref.GetBlob().GetSize() > MaxFileSize:
			return yamlfile.Fieldf(key, "%s is over the limit of %d MiB; split it", ref.GetName(), MaxFileSize>>20)
		}
		seen[ref.GetName()] = true
	}
	return nil
}

func checkRoles(spec *api.FirmSpec) error {
	if err := yamlfile.Under("defaults", checkSettings(spec, spec.GetDefaults())); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(spec.GetRoles())) {
		key, own := "roles."+name, spec.GetRoles()[name]
		if !labelPattern.MatchString(name) || len(name) > maxName {
			return yamlfile.Fieldf(key, "a role's name has at most %d lowercase letters, digits and inner hyphens, as in security-officer", maxName)
		}
		if _, shipped := shippedRoles[name]; !shipped && own.GetPrompt() == "" {
			var unknown *yamlfile.FieldError
			errors.As(yamlfile.OneOf(key, name, slices.Sorted(maps.Keys(shippedRoles))...), &unknown)
			return yamlfile.Fieldf(key, "a new role needs a prompt; as a shipped role, %s", unknown.Msg)
		}
		if err := yamlfile.Under(key, checkSettings(spec, own)); err != nil {
			return err
		}
	}
	for _, name := range roleNames(spec) {
		if err := checkResolved("roles."+name, spec.GetRoles()[name], spec.GetDefaults(), resolveRole(spec, name)); err != nil {
			return err
		}
	}
	return nil
}

// checkSettings checks one block, of defaults or of a role, by itself.
func checkSettings(spec *api.FirmSpec, r *api.RoleSpec) error {
	if utf8.RuneCountInString(r.GetPrompt()) > maxPromptText {
		return yamlfile.Fieldf("prompt", "is over the limit of %d characters, and every request repeats it; shorten it", maxPromptText)
	}
	for i, name := range r.GetTools() {
		if err := yamlfile.OneOf(fmt.Sprintf("tools.%d", i), name, roleTools()...); err != nil {
			return err
		}
	}
	return cmp.Or(
		checkModelSettings(r),
		checkModel(spec, r.GetModel()),
		policy.CheckProfile(&api.Profile{Name: "worker", ShellTimeoutSeconds: r.GetShellTimeoutSeconds(), Image: r.GetImage(), Isolation: r.GetIsolation(),
			Cpus: r.GetCpus(), Memory: r.GetMemory(), Disk: r.GetDisk(), Rules: r.GetRules(), HostLabels: r.GetHostLabels()}))
}

// checkResolved checks what a role comes to once it has inherited from the defaults.
func checkResolved(block string, own, all *api.RoleSpec, r role) error {
	key := func(field string, setByRole bool) string {
		if setByRole {
			return block + "." + field
		}
		return "defaults." + field
	}
	switch {
	case r.model.Name == "":
		return yamlfile.Fieldf("defaults.model", "the role %s has no model; name one, as %s", r.profile.GetName(), modelForms())
	case r.profile.GetIsolation() == "vm" && r.profile.GetImage() == "host":
		return yamlfile.Fieldf(key("image", own.GetImage() != ""),
			"a VM can't run the host's files; use `image: debian`, or choose the weaker `isolation: namespace`")
	}
	return checkPair(block, own, all)
}

// asFounded returns a copy of a spec with the defaults that are fixed when a firm is founded. The rules read a stored
// spec as it stands, so a firm of the first release keeps that release's cache_read_weight of 0.
func asFounded(spec *api.FirmSpec) *api.FirmSpec {
	spec = proto.CloneOf(spec)
	spec.Scenario = resolveScenario(spec)
	if spec.GetCacheReadWeight() == 0 && !spec.GetFreeCacheReads() {
		spec.CacheReadWeight = defaultCacheReadWeight
	}
	return spec
}

func ceoName(spec *api.FirmSpec) string { return cmp.Or(spec.GetCeoName(), "Alex") }

func company(spec *api.FirmSpec) string {
	return cmp.Or(prompt.Line(spec.GetCompany()), spec.GetName())
}

func maxBudget(spec *api.FirmSpec) int64 {
	if spec.GetBoard().GetMode() == "human" {
		return cmp.Or(spec.GetBoard().GetMaxBudget(), maxTokens)
	}
	return cmp.Or(spec.GetBoard().GetMaxBudget(), spec.GetBudget())
}

func timeLimit(spec *api.FirmSpec) time.Duration {
	if spec.GetTimeLimit() == nil {
		return defaultTimeLimit
	}
	return spec.GetTimeLimit().AsDuration()
}
