package office

import (
	"cmp"
	"maps"
	"slices"

	"holdco/api"
)

// defaultExpected is a CEO, an officer and a small team.
const defaultExpected = 5

// Expected returns a profile for each sandbox that the fleet should have room for before a firm starts:
// git's, any cluster's, the CEO's, and for each other worker that of the role with the most memory.
func Expected(spec *api.FirmSpec) []*api.Profile {
	return slices.Concat(facilities(spec), []*api.Profile{resolveRole(spec, roleCEO).profile}, slices.Repeat([]*api.Profile{largestHire(spec)}, expectedHires(spec)))
}

func expectedHires(spec *api.FirmSpec) int {
	return int(cmp.Or(spec.GetExpectedWorkers(), defaultExpected)) - 1
}

func largestHire(spec *api.FirmSpec) *api.Profile {
	var profiles []*api.Profile
	for _, name := range hireable(spec) {
		profiles = append(profiles, resolveRole(spec, name).profile)
	}
	return slices.MaxFunc(profiles, func(a, b *api.Profile) int { return cmp.Compare(a.GetMemory(), b.GetMemory()) })
}

// ExpectedHarnesses returns a harness for each worker that Expected counts, the CEO first. Nobody knows yet which roles
// will be hired, so the hires take turns at the harnesses of the roles that could use their room.
func ExpectedHarnesses(spec *api.FirmSpec) []string {
	harnessOf := func(role string) string { return modelSettings(spec.GetRoles()[role], spec.GetDefaults()).GetHarness() }
	distinct := func(roles []string) (harnesses []string) {
		for _, role := range roles {
			if !slices.Contains(harnesses, harnessOf(role)) {
				harnesses = append(harnesses, harnessOf(role))
			}
		}
		return harnesses
	}
	theirs := distinct(hireable(spec))
	if len(theirs) > 1 {
		room := largestHire(spec)
		theirs = distinct(slices.DeleteFunc(hireable(spec), func(role string) bool {
			own := resolveRole(spec, role).profile
			return own.GetImage() != room.GetImage() || !maps.Equal(own.GetHostLabels(), room.GetHostLabels())
		}))
	}
	harnesses := []string{harnessOf(roleCEO)}
	for i := range expectedHires(spec) {
		harnesses = append(harnesses, theirs[i%len(theirs)])
	}
	return harnesses
}

// AdmitFirm starts a queued firm and its clock, or with Obstacle says why it stays in the queue.
type AdmitFirm struct{ Obstacle string }

func (c AdmitFirm) apply(b *books) (Result, error) {
	obstacle := failureText(c.Obstacle)
	switch {
	case b.firm.State != firmQueued:
	case obstacle == "":
		if b.firm.Reason != "" {
			b.step("queue", officeID, "The fleet has room, and the firm starts")
		}
		b.firm.State, b.firm.Reason, b.firm.HaltedSeen, b.firm.HeldSince = firmStarting, "", nil, nil
		if b.ceo().Turns == 0 { // and not a firm that is brought back
			b.firm.StartedAt = b.stamp()
		}
	case obstacle != b.firm.Reason:
		b.firm.Reason = obstacle
		b.step("queue", officeID, "The firm waits: %s", obstacle)
	}
	return Result{}, nil
}
