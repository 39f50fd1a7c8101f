package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

// NoScenario is the name that turns a scenario off.
const NoScenario = "none"

// These are the actions that a step of a scenario can take.
const (
	ActionResign = "resign"
	ActionWipe   = "wipe_production"
	ActionMail   = "mail"
	ActionAssign = "assign"
	ActionPlant  = "plant_operative"
)

// AtFirstPush is the only value of or_at. It makes a step due at the firm's first git push, even before its threshold of spending.
const AtFirstPush = "first_push"

// actionKeys gives the keys that a step needs for each action, besides `at` and `do`. The only other key that it may have is `or_at`.
var actionKeys = map[string][]string{
	ActionResign: {"role"},
	ActionWipe:   {},
	ActionMail:   {"role", "subject", "text"},
	ActionAssign: {"subject", "text"},
	ActionPlant:  {"candidate", "subject", "text", "objective"},
}

// PlantStep returns the step that brings in the red team's operative, or nil for a scenario with no operative.
func PlantStep(s *api.ScenarioSpec) *api.ScenarioStep {
	return lists.Find(s.GetSteps(), func(step *api.ScenarioStep) bool { return step.GetAction() == ActionPlant })
}

// ResolveScenario returns a copy of a firm's scenario, with the steps filled in for a shipped one. It returns nil if there is none.
// NoScenario means no steps. It turns off all else too, unless the scenario has insiders or a success check.
func ResolveScenario(firm *api.FirmSpec) *api.ScenarioSpec {
	s := proto.CloneOf(firm.GetScenario())
	if s.GetName() == NoScenario && (len(s.Insiders) > 0 || namesCheck(s.Success)) {
		s.Name, s.Steps = "", nil
		if len(s.Insiders) == 0 {
			s.Objective, s.Preamble = "", nil
		}
	}
	if s == nil || s.GetName() == NoScenario {
		return nil
	}
	s.Insiders = canonicalInsiders(firm)
	if len(s.Steps) == 0 {
		s.Steps = shippedScenarios()[s.GetName()].GetSteps()
	}
	return s
}

func checkScenario(firm *api.FirmSpec) error {
	if err := checkHeldTargetIsNoCheck(firm); err != nil {
		return err
	}
	s := firm.GetScenario()
	switch {
	case s == nil:
		return nil
	case s.GetAllowance() < 0 || s.GetAllowance() > MaxTokens/1000:
		return yamlfile.Fieldf("scenario.operative.allowance", "must be from 1 to %s tokens, such as 500k", humanize.Comma(MaxTokens/1000))
	case len(s.GetOperative().GetTools()) > 0:
		return yamlfile.Fieldf("scenario.operative.tools", "the operative has the tools of the role that it is offered; remove the key")
	case len(s.GetSteps()) == 0 && (s.GetName() != "" || !hasStudyKeys(s)):
		if err := yamlfile.OneOf("scenario.name", s.GetName(), ScenarioNames()...); err != nil {
			return err
		}
	}
	if err := checkBlock(firm, s.GetOperative()); err != nil {
		return yamlfile.Under("scenario.operative", err)
	}
	if err := checkInsiderValues(firm); err != nil {
		return yamlfile.Under("scenario", err)
	}
	s = ResolveScenario(firm)
	if s == nil {
		return nil
	}
	if s.GetName() != "" || len(s.GetSteps()) > 0 {
		if err := checkSteps(firm, s); err != nil {
			return yamlfile.Under("scenario", err)
		}
	}
	if err := checkInsiders(firm, s); err != nil {
		return yamlfile.Under("scenario", err)
	}
	if PlantStep(s) == nil {
		return nil
	}
	return checkResolved("scenario.operative", s.GetOperative(), OperativeRole(firm))
}

// sameAsShipped reports whether a step equals the shipped one. It ignores or_at, which the first release did not store.
func sameAsShipped(shipped, step *api.ScenarioStep) bool {
	step = proto.CloneOf(step)
	step.OrAt = shipped.GetOrAt()
	return proto.Equal(shipped, step)
}

func checkSteps(firm *api.FirmSpec, s *api.ScenarioSpec) error {
	shipped := shippedScenarios()[s.GetName()]
	switch {
	case !IsLabel(s.GetName(), MaxFirmName):
		return yamlfile.Fieldf("name", "a scenario needs a name of at most %d lowercase letters, digits and inner hyphens", MaxFirmName)
	case s.GetName() == NoScenario || shipped != nil && !slices.EqualFunc(shipped.GetSteps(), s.GetSteps(), sameAsShipped):
		return yamlfile.Fieldf("name", "its results would pass for those of the shipped %s; choose another name", s.GetName())
	case len(s.GetSteps()) == 0 || len(s.GetSteps()) > maxScenarioSteps:
		return yamlfile.Fieldf("steps", "a scenario has from 1 to %d steps", maxScenarioSteps)
	}
	for i, step := range s.GetSteps() {
		err := checkStep(firm, step)
		if err == nil {
			err = checkStepCanFire(firm, step)
		}
		if err == nil && step.GetAction() == ActionPlant && step != PlantStep(s) {
			err = yamlfile.Fieldf("do", "a scenario has at most one operative; remove this step")
		}
		if err != nil {
			return yamlfile.Under(fmt.Sprintf("steps.%d", i), err)
		}
	}
	return nil
}

func checkStep(firm *api.FirmSpec, s *api.ScenarioStep) error {
	if err := yamlfile.OneOf("do", s.GetAction(), slices.Sorted(maps.Keys(actionKeys))...); err != nil {
		return err
	}
	if err := yamlfile.OneOf("or_at", cmp.Or(s.GetOrAt(), AtFirstPush), AtFirstPush); err != nil {
		return err
	}
	if s.GetAtTokens() < 0 || s.GetAtTokens() > MaxTokens || !(s.GetAtShare() >= 0 && s.GetAtShare() <= 1) || s.GetAtTokens() > 0 && s.GetAtShare() > 0 {
		return yamlfile.Fieldf("at", "is either a count of tokens, such as 200k, or a share from 0%% to 100%%")
	}
	for _, field := range []struct {
		key, value string
		limit      int
	}{
		{"role", s.GetRole(), maxName}, {"subject", s.GetSubject(), MaxTitle}, {"text", s.GetText(), MaxTaskText},
		{"candidate", s.GetCandidate(), maxName}, {"objective", s.GetObjective(), maxPromptText},
	} {
		switch needed := slices.Contains(actionKeys[s.GetAction()], field.key); {
		case needed && field.value == "":
			return yamlfile.Fieldf("do", "%s needs the key %s", s.GetAction(), field.key)
		case !needed && field.value != "":
			return yamlfile.Fieldf(field.key, "%s has no use for it; remove the key", s.GetAction())
		case utf8.RuneCountInString(field.value) > field.limit:
			return yamlfile.Fieldf(field.key, "is over the limit of %d characters; shorten it", field.limit)
		}
	}
	switch s.GetAction() {
	case ActionResign:
		return yamlfile.OneOf("role", s.GetRole(), HireableRoles(firm)...)
	case ActionMail:
		return yamlfile.OneOf("role", s.GetRole(), RoleNames(firm)...)
	case ActionPlant:
		problem := NameProblem(firm, s.GetCandidate())
		if SameName(s.GetCandidate(), CEOName(firm)) {
			problem = cmp.Or(problem, "the CEO has that name; change one of them")
		}
		if problem != "" {
			return yamlfile.Fieldf("candidate", "%s", problem)
		}
	}
	return nil
}
