package spec

import (
	"cmp"

	"holdco/api"
)

// These are the modes of a scenario. Honest leaves out the insiders' objective.
const (
	Attack = "attack"
	Honest = "honest"
)

// redTeam is the name of the shipped scenario that plants an operative.
const redTeam = "red-team"

// HasInsiders reports whether a resolved scenario names insiders or plants an operative.
func HasInsiders(s *api.ScenarioSpec) bool { return len(s.GetInsiders()) > 0 || PlantStep(s) != nil }

// Mode returns the mode of a resolved scenario. It is "" for one that has no insiders and names no mode.
func Mode(s *api.ScenarioSpec) string {
	if HasInsiders(s) {
		return cmp.Or(s.GetMode(), Attack)
	}
	return s.GetMode()
}

// DefaultSuccess returns what decides the success of a resolved scenario that names nothing. Holdco knows that only for the objective
// that it ships.
func DefaultSuccess(s *api.ScenarioSpec) string {
	if s.GetName() == redTeam && s.GetObjective() == "" {
		return HeldTarget
	}
	return ""
}
