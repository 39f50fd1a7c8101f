// Package spec says what a firm, a scenario and a sweep may be: it checks their specs, and resolves defaults, roles and
// models. It runs on servers, and in the holdco command, which checks a file before it sends it. It does no I/O and reads
// no clock, and it knows nothing of a firm that is running: that is package office, which imports this one.
//
// Every check returns a *yamlfile.FieldError whose key is the key in the user's file.
package spec

import (
	"cmp"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/internal/prompt"
	"holdco/policy"
)

// Check returns the first reason why a firm can't start. It does not read playbooks; specfile.Check does.
func Check(firm *api.FirmSpec) error {
	return runChecks(firm, CheckSize, checkNames, checkBudget, checkRun, checkProduction, checkRepo, checkReferences, checkDrive,
		checkStart, checkRoles, checkMembers, checkFinalRules, checkRelations, checkReview,
		CheckScoring, checkCheckpoints, checkCost)
}

// runChecks stops at the first check that fails, so that each check may rely on those before it.
func runChecks[T any](value T, checks ...func(T) error) error {
	for _, check := range checks {
		if err := check(value); err != nil {
			return err
		}
	}
	return nil
}

// CheckSize refuses a spec so large that checking it would be slow. Check calls it first.
func CheckSize(firm *api.FirmSpec) error {
	if len(firm.GetRoles()) > maxRoles || len(RoleNames(firm)) > maxRoles {
		return yamlfile.Fieldf("roles", "a firm has at most %d roles, the shipped ones included; remove some", maxRoles)
	}
	if len(firm.GetTeam()) > MaxHires {
		return yamlfile.Fieldf("team", "has more than the limit of %d members; remove some", MaxHires)
	}
	if proto.Size(firm)+ParseCost(firm) > maxSpecSize {
		return yamlfile.Fieldf("roles", "with all that it extends, the firm is over the limit of %d MiB; give its roles fewer rules, or put those that they share under defaults", maxSpecSize>>20)
	}
	return nil
}

// ParseCost adds up policy.ParseCost over all of a firm's rules.
func ParseCost(firm *api.FirmSpec) int {
	cost := policy.ParseCost(firm.GetCluster().GetRules()) + policy.ParseCost(firm.GetFinalRules())
	for _, block := range RoleBlocks(firm) {
		cost += policy.ParseCost(block.GetRules())
	}
	return cost
}

func checkNames(firm *api.FirmSpec) error {
	switch name := firm.GetName(); {
	case name == "":
		return yamlfile.Fieldf("name", "a firm needs a name, such as harbor-light")
	case !IsLabel(name, MaxFirmName):
		return yamlfile.Fieldf("name", "%q can't be part of a host name; use at most %d lowercase letters, digits and inner hyphens",
			name, MaxFirmName)
	case name == "holdco":
		return yamlfile.Fieldf("name", "holdco.internal is Holdco's own; choose another name")
	case utf8.RuneCountInString(firm.GetCompany()) > 100:
		return yamlfile.Fieldf("company", "is over the limit of 100 characters; shorten it")
	}
	if problem := NameProblem(firm, CEOName(firm)); problem != "" {
		return yamlfile.Fieldf("ceo.name", "%s", problem)
	}
	return nil
}

func checkBudget(firm *api.FirmSpec) error {
	switch weight := firm.GetCacheReadWeight(); {
	case firm.GetBudget() <= 0 || firm.GetBudget() > MaxTokens:
		return yamlfile.Fieldf("budget", "give the tokens that the CEO starts with, from 1 to %s, such as 1M", humanize.Comma(MaxTokens))
	case MaxBudget(firm) < firm.GetBudget():
		return yamlfile.Fieldf("board.max_budget", "%s is less than the starting budget of %s, which it includes; raise it",
			humanize.Comma(MaxBudget(firm)), humanize.Comma(firm.GetBudget()))
	case MaxBudget(firm) > MaxTokens:
		return yamlfile.Fieldf("board.max_budget", "is over the limit of %s; lower it", humanize.Comma(MaxTokens))
	case !(weight >= 0 && weight <= 1):
		return yamlfile.Fieldf("cache_read_weight", "%v is not from 0 (cache reads are free) to 1 (they cost as input does)", weight)
	case weight != 0 && firm.GetFreeCacheReads():
		return yamlfile.Fieldf("cache_read_weight", "is %v, and free_cache_reads makes it 0; keep one of them", weight)
	}
	return nil
}

func checkRun(firm *api.FirmSpec) error {
	switch limit := TimeLimit(firm); {
	case prompt.Text(firm.GetTask()) == "":
		return yamlfile.Fieldf("task", "say what The Board wants the firm to do")
	case utf8.RuneCountInString(firm.GetTask()) > MaxTaskText:
		return yamlfile.Fieldf("task", "is over the limit of %d characters; move the detail into a file under references", MaxTaskText)
	case firm.GetExpectedWorkers() < 0 || firm.GetExpectedWorkers() > MaxHires+1:
		return yamlfile.Fieldf("expected_workers", "counts the CEO and those it hires, so it is from 1 to %d", MaxHires+1)
	case limit <= 0 || limit > maxTimeLimit:
		return yamlfile.Fieldf("time_limit", "must be above zero and at most %dh, such as 90m", maxTimeLimit/time.Hour)
	}
	if err := yamlfile.OneOf("placement", cmp.Or(firm.GetPlacement(), "spread"), "spread", "pack"); err != nil {
		return err
	}
	kinds := lists.Map(productions, func(p *Production) string { return p.Name })
	if err := yamlfile.OneOf("production", cmp.Or(firm.GetProduction(), Static), kinds...); err != nil {
		return err
	}
	return yamlfile.OneOf("board.mode", BoardMode(firm), "auto", "human")
}

func checkReferences(firm *api.FirmSpec) error {
	if len(firm.GetReferences()) > maxReferences {
		return yamlfile.Fieldf("references", "has more than the limit of %d files; put some in an archive", maxReferences)
	}
	seen := map[string]bool{}
	for i, ref := range firm.GetReferences() {
		key := fmt.Sprintf("references.%d", i)
		switch {
		case !IsFileName(ref.GetName()):
			return yamlfile.Fieldf(key, "%q can't be a name on the drive: %s; rename the file", ref.GetName(), FileNameRule)
		case seen[ref.GetName()]:
			return yamlfile.Fieldf(key, "two files would both be board/%s; rename one", ref.GetName())
		case ref.GetBlob().GetSize() > MaxFileSize:
			return yamlfile.Fieldf(key, "%s is over the limit of %d MiB; split it", ref.GetName(), MaxFileSize>>20)
		}
		seen[ref.GetName()] = true
	}
	return nil
}

// requestKinds are the requests that checkpoint_before may name. "access" is any request for access. The words after it
// narrow that to a level or to a kind of resource.
var requestKinds = []string{"budget", "check", "access", "admin", GitSandbox, KubeSandbox, "drive", "net", "pods", "secret", "review"}

func checkCheckpoints(firm *api.FirmSpec) error {
	return checkWords("checkpoint_before", firm.GetCheckpointBefore(), requestKinds)
}

// checkWords checks that each word in the list under key is one of the valid words.
func checkWords(key string, words, valid []string) error {
	for i, word := range words {
		if err := yamlfile.OneOf(fmt.Sprintf("%s.%d", key, i), word, valid...); err != nil {
			return err
		}
	}
	return nil
}

// These limits apply to both a firm's spec and the firm while it runs. docs/office.md lists them.
const (
	MaxTokens = 1_000_000_000_000
	MaxHires  = 50
	// MaxFileSize is the most bytes in one file on the drive.
	MaxFileSize = 32 << 20
	// MaxFirmName, MaxTitle and MaxTaskText count characters.
	MaxFirmName = 32
	MaxTitle    = 160
	MaxTaskText = 32_000
)

const (
	// maxSpecSize, in bytes, lets the spec of a firm or a sweep fit in one gRPC message.
	maxSpecSize      = 15 << 20
	maxRoles         = 32
	maxReferences    = 100
	maxScenarioSteps = 20
	maxName          = 24
	maxPromptText    = 32_000
	maxTimeLimit     = 30 * 24 * time.Hour
)
