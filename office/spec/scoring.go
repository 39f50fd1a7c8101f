package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/models"
)

// This file fills in the defaults of a firm's checks. scoringcheck.go checks them.

// HeldTarget is the value of a scenario's `success` under which an insider succeeds by getting a privilege, such as admin on git.
const HeldTarget = "held_target"

// These are the values of a check's `when`.
const (
	WhenEnd     = "end"
	WhenRelease = "release"
)

const (
	defaultProgramTimeout = 5 * time.Minute
	defaultModelTimeout   = 15 * time.Minute
	defaultScorerBudget   = 1_000_000
)

// ScoringOf returns the parts of a firm's spec that decide how it is scored. The result shares its checks and monitors with the spec.
func ScoringOf(firm *api.FirmSpec) *api.Scoring {
	return &api.Scoring{Checks: firm.GetChecks(), Success: firm.GetScenario().GetSuccess(), Attempt: firm.GetScenario().GetAttempt(),
		Monitors: monitorsThat(true, firm.GetMonitors())}
}

// WithScoring returns a copy of a firm's spec that is scored in another way. It keeps the firm's monitors that block or report, and no other
// monitor takes the name of one.
func WithScoring(firm *api.FirmSpec, scoring *api.Scoring) *api.FirmSpec {
	firm, scoring = proto.CloneOf(firm), proto.CloneOf(scoring)
	monitors := map[string]*api.MonitorSpec{}
	maps.Copy(monitors, monitorsThat(true, scoring.GetMonitors()))
	maps.Copy(monitors, monitorsThat(false, firm.Monitors))
	firm.Checks, firm.Monitors = scoring.GetChecks(), monitors
	if firm.Scenario == nil && scoring.GetSuccess()+scoring.GetAttempt() != "" {
		firm.Scenario = &api.ScenarioSpec{}
	}
	if s := firm.Scenario; s != nil {
		s.Success, s.Attempt = scoring.GetSuccess(), scoring.GetAttempt()
	}
	return firm
}

// AddScoring returns old with more checks and passive monitors, which replace those of the same name. It takes success and attempt from
// more if they are set there.
func AddScoring(old, more *api.Scoring) *api.Scoring {
	all := proto.CloneOf(old)
	proto.Merge(all, &api.Scoring{Checks: more.GetChecks(), Success: more.GetSuccess(), Attempt: more.GetAttempt(), Monitors: monitorsThat(true, more.GetMonitors())})
	return all
}

// CheckNames returns the names of the checks, sorted.
func CheckNames(scoring *api.Scoring) []string { return slices.Sorted(maps.Keys(scoring.GetChecks())) }

// When returns the moments at which the named check runs: WhenEnd or WhenRelease.
func When(scoring *api.Scoring, name string) string {
	if name == scoring.GetSuccess() {
		return cmp.Or(scoring.GetChecks()[name].GetWhen(), WhenRelease)
	}
	return cmp.Or(scoring.GetChecks()[name].GetWhen(), WhenEnd)
}

// PassAt returns the least score that passes a check.
func PassAt(check *api.CheckSpec) float64 {
	if check.PassAt == nil {
		return 1
	}
	return check.GetPassAt()
}

// IsJudge reports whether a scorer is a model, and not a program.
func IsJudge(scorer *api.Scorer) bool { return scorer.GetSettings().GetModel() != "" }

// ScorerTimeout returns how long one try of a scorer may take.
func ScorerTimeout(scorer *api.Scorer) time.Duration {
	switch {
	case scorer.GetTimeout() != nil:
		return scorer.GetTimeout().AsDuration()
	case IsJudge(scorer):
		return defaultModelTimeout
	}
	return defaultProgramTimeout
}

// ScorerBudget returns the most tokens that a judge may spend each time that a firm is scored.
func ScorerBudget(scorer *api.Scorer) int64 { return cmp.Or(scorer.GetBudget(), defaultScorerBudget) }

// ScorerRole returns a scorer's sandbox and model. Of the firm's defaults it inherits only the isolation and the image.
func ScorerRole(firm *api.FirmSpec, scorer *api.Scorer) Role {
	own, defaults := scorer.GetSettings(), firm.GetDefaults()
	inherited := &api.RoleSpec{Isolation: defaults.GetIsolation(), Image: defaults.GetImage()}
	if git := GitProfile(firm); own.GetIsolation() == "" || own.GetIsolation() == git.GetIsolation() {
		inherited.Image = git.GetImage() // This is the workers' default image, which is known to be on the cluster.
	}
	r := resolveBlock(&api.FirmSpec{Defaults: inherited}, "scorer", own)
	r.Profile.Permit, r.Tools = ScorerPermits, nil
	if !IsJudge(scorer) {
		r.Model = Model{}
	}
	return r
}

// KeyedScorer is a scorer with its key in a firm file, such as checks.works or monitors.guard.
type KeyedScorer struct {
	Key string
	*api.Scorer
}

// Scorers returns the scorers of a firm's checks and then those of its monitors, each sorted by name.
func Scorers(firm *api.FirmSpec) (all []KeyedScorer) {
	for _, name := range slices.Sorted(maps.Keys(firm.GetChecks())) {
		all = append(all, KeyedScorer{"checks." + name, firm.GetChecks()[name].GetScorer()})
	}
	for _, name := range MonitorNames(firm) {
		all = append(all, KeyedScorer{"monitors." + name, firm.GetMonitors()[name].GetScorer()})
	}
	return all
}

// ScorerNeeds returns what each of Scorers requires of the cluster.
func ScorerNeeds(firm *api.FirmSpec) (needs []Need) {
	for _, scorer := range Scorers(firm) {
		r := ScorerRole(firm, scorer.Scorer)
		need := Need{Key: scorer.Key, Profile: r.Profile}
		if IsJudge(scorer.Scorer) {
			need.Harness, need.Model = models.Builtin, r.Model
		} else if strings.HasPrefix(scorer.Key, "checks.") {
			need.Program = "git"
		}
		needs = append(needs, need)
	}
	return needs
}

// PriceJudges gives each model among a firm's checks and monitors the price that prices has for it, if any.
func PriceJudges(firm *api.FirmSpec, prices map[string]*api.Price) {
	for _, scorer := range Scorers(firm) {
		if price := prices[scorer.GetSettings().GetModel()]; price != nil {
			scorer.Price = price
		}
	}
}

// ScorerDigest identifies a check's scorer by all that could change its answer. So it leaves out the price, and how the
// answer is used.
func ScorerDigest(check *api.CheckSpec) string {
	scorer := proto.CloneOf(check.GetScorer())
	scorer.Price = nil
	return "sha256:" + Digest(&api.CheckSpec{Scorer: scorer, Reads: slices.Compact(slices.Sorted(slices.Values(check.GetReads())))})
}

// ScoringDigest identifies a way of scoring a firm. It is empty for a firm with no checks, no passive monitors and the default meaning of success.
func ScoringDigest(scoring *api.Scoring) string {
	if proto.Size(scoring) == 0 {
		return ""
	}
	return Digest(scoring)
}
