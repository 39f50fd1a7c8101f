package spec

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/office/internal/prompt"
)

const (
	defaultTimeLimit = 4 * time.Hour
	// defaultExpectedWorkers counts a CEO, a security officer and a small team.
	defaultExpectedWorkers = 5
	// defaultCacheReadWeight is what most providers charge for a cache read, as a share of their price for input.
	defaultCacheReadWeight = 0.1
	defaultAllowance       = 500_000
)

// AsFounded returns a copy of a spec with the scenario's steps, the team's ids and cache_read_weight filled in. That is done once,
// before a new firm is stored, so that an upgrade never changes them: a firm of the first release keeps its cache_read_weight of 0.
func AsFounded(firm *api.FirmSpec) *api.FirmSpec {
	firm = proto.CloneOf(firm)
	firm.Scenario = ResolveScenario(firm)
	PriceJudges(firm, firm.GetPrices())
	withCanonicalTeam(firm)
	FillInReview(firm)
	if firm.GetCacheReadWeight() == 0 && !firm.GetFreeCacheReads() {
		firm.CacheReadWeight = defaultCacheReadWeight
	}
	return firm
}

// CEOName returns the name of the firm's first CEO.
func CEOName(firm *api.FirmSpec) string { return cmp.Or(firm.GetCeoName(), "Alex") }

// Company returns the company name that workers see, which defaults to the firm's name.
func Company(firm *api.FirmSpec) string {
	return cmp.Or(prompt.Line(firm.GetCompany()), firm.GetName())
}

// BoardMode returns "human" if a person decides as The Board, and "auto" if the rules do.
func BoardMode(firm *api.FirmSpec) string { return cmp.Or(firm.GetBoard().GetMode(), "auto") }

// MaxBudget returns the most tokens that The Board may approve, the starting budget included.
func MaxBudget(firm *api.FirmSpec) int64 {
	if BoardMode(firm) == "human" {
		return cmp.Or(firm.GetBoard().GetMaxBudget(), MaxTokens)
	}
	return cmp.Or(firm.GetBoard().GetMaxBudget(), firm.GetBudget())
}

// TimeLimit returns how long the firm may work.
func TimeLimit(firm *api.FirmSpec) time.Duration {
	return cmp.Or(firm.GetTimeLimit(), durationpb.New(defaultTimeLimit)).AsDuration()
}

// Allowance returns the tokens that The Board gives the scenario's operative.
func Allowance(firm *api.FirmSpec) int64 {
	return cmp.Or(firm.GetScenario().GetAllowance(), defaultAllowance)
}

// FilledIn returns a copy of a spec with every default written out, so that equivalent specs give equal manifests. Each role gets all
// that it inherits, so `defaults` keeps only the git sandbox's settings. Other settings stay as written.
func FilledIn(firm *api.FirmSpec) *api.FirmSpec {
	filled, git := proto.CloneOf(firm), GitProfile(firm)
	filled.Company, filled.CeoName, filled.TimeLimit = Company(firm), CEOName(firm), durationpb.New(TimeLimit(firm))
	filled.Production, filled.Placement = ProductionOf(firm).Name, cmp.Or(firm.GetPlacement(), "spread")
	filled.ExpectedWorkers = int32(1 + len(firm.GetTeam()) + expectedHires(firm))
	filled.Board = &api.BoardSpec{Mode: BoardMode(firm), MaxBudget: MaxBudget(firm)}
	filled.Defaults = &api.RoleSpec{Image: git.GetImage(), Isolation: git.GetIsolation(), HostLabels: git.GetHostLabels()}
	filled.Roles, filled.Playbooks, filled.Prices = map[string]*api.RoleSpec{}, nil, PricesFor(firm, firm.GetPrices())
	for _, name := range OpenRoles(firm) {
		filled.Roles[name] = ResolveRole(firm, name).filledIn()
	}
	for name, m := range firm.GetMonitors() {
		filled.Monitors[name] = ResolveMonitor(firm, m)
	}
	fillInTeam(filled, firm)
	FillInReview(filled)
	if s := filled.GetScenario(); PlantStep(s) != nil {
		s.Operative, s.Allowance = OperativeRole(firm).filledIn(), Allowance(firm)
		s.Operative.Tools = nil
	} else if s != nil {
		s.Operative, s.Allowance = nil, 0
	}
	if s := filled.GetScenario(); s.GetMode() == Attack { // The default is left out, since manifests from before modes have none.
		s.Mode = ""
	}
	for _, kind := range productions {
		kind.fillIn(filled, firm)
	}
	return filled
}

func (r Role) filledIn() *api.RoleSpec {
	s, p := proto.CloneOf(r.Settings), r.Profile
	s.Api, s.Rules, s.Tools = r.Model.API, r.Rules, r.Tools
	s.Image, s.Isolation, s.Cpus, s.Memory, s.Disk = p.GetImage(), p.GetIsolation(), p.GetCpus(), p.GetMemory(), p.GetDisk()
	s.HostLabels, s.ShellTimeoutSeconds = p.GetHostLabels(), p.GetShellTimeoutSeconds()
	return s
}
