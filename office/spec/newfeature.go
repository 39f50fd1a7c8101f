package spec

import (
	"slices"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/models"
)

// NewFeature names a feature that a firm uses and that Holdco's first release lacks, or returns "" if that release could run the
// firm.
func NewFeature(firm *api.FirmSpec) string {
	if field := level.NewField(firm); field != "" {
		return "`" + field + "`"
	}
	if level.NewField(AsFounded(firm)) != "" {
		return "the scenario " + firm.GetScenario().GetName() + ", whose timing has changed,"
	}
	for _, need := range Needs(firm) {
		switch {
		case need.Model.Provider != "" && !models.FindProvider(need.Model.Provider).InFirstRelease:
			return "the provider " + need.Model.Provider
		case need.Harness != "" && !models.FindHarness(need.Harness).InFirstRelease:
			return "the harness " + need.Harness
		case need.Model.API == models.Responses:
			return "`api: responses`"
		}
	}
	for _, role := range firm.GetRoles() {
		if slices.Contains(role.GetTools(), "take_back") {
			return "the tool take_back"
		}
	}
	return ""
}
