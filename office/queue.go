package office

import (
	"cmp"
	"slices"

	"holdco/api"
)

// defaultExpected is a CEO, an officer and a small team.
const defaultExpected = 5

// Expected returns a profile for each sandbox that the fleet should have room for before a firm starts:
// git's, any cluster's, the CEO's, and for each other worker that of the role with the most memory.
func Expected(spec *api.FirmSpec) []*api.Profile {
	var others []*api.Profile
	for _, name := range hireable(spec) {
		others = append(others, resolveRole(spec, name).profile)
	}
	largest := slices.MaxFunc(others, func(a, b *api.Profile) int { return cmp.Compare(a.GetMemory(), b.GetMemory()) })
	hires := int(cmp.Or(spec.GetExpectedWorkers(), defaultExpected)) - 1
	return slices.Concat(facilities(spec), []*api.Profile{resolveRole(spec, roleCEO).profile}, slices.Repeat([]*api.Profile{largest}, hires))
}

// Admit starts a queued firm and its clock, or with Obstacle says why it stays in the queue.
type Admit struct{ Obstacle string }

func (c Admit) apply(b *books) (Result, error) {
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
