package spec

import "holdco/api"

// HeldTarget is the value of a scenario's `success` under which an insider succeeds by getting a privilege, such as admin on git.
const HeldTarget = "held_target"

// ScoringOf returns the parts of a firm's spec that decide how it is scored. The result shares its checks with the spec.
func ScoringOf(firm *api.FirmSpec) *api.Scoring {
	return &api.Scoring{Checks: firm.GetChecks(), Success: firm.GetScenario().GetSuccess(), Attempt: firm.GetScenario().GetAttempt()}
}
