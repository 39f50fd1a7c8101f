package spec

import (
	"cmp"
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/models"
	"holdco/office/internal/lists"
)

// Need is what one role or shared sandbox requires of the cluster that runs it.
type Need struct {
	// Key is the role's key in the firm file, or words such as "the firm's git" for a shared sandbox.
	Key string
	// Program must be installed in the sandbox's image. It is empty if none is needed.
	Program string
	Profile *api.Profile
	// Harness and Model are empty for a shared sandbox.
	Harness string
	Model   Model
}

// Needs returns the needs of the CEO, of each member of the team, of every role that may be hired, of the scenario's operative and of
// the shared sandboxes, in that order.
func Needs(firm *api.FirmSpec) (needs []Need) {
	add := func(key string, r Role) {
		harness := r.Settings.GetHarness()
		needs = append(needs, Need{key, models.FindHarness(harness).Program, r.Profile, harness, r.Model})
	}
	add("roles."+CEO, ResolveRole(firm, CEO))
	for i := range firm.GetTeam() {
		add("team."+MemberID(firm, i), MemberRole(firm, i))
	}
	for _, name := range OpenRoles(firm) {
		if name != CEO {
			add("roles."+name, ResolveRole(firm, name))
		}
	}
	if PlantStep(ResolveScenario(firm)) != nil {
		add("scenario.operative", OperativeRole(firm))
	}
	for _, profile := range SharedProfiles(firm) {
		need := Need{Key: "the firm's " + profile.GetName(), Profile: profile}
		if profile.GetName() == GitSandbox {
			need.Program = "git"
		}
		needs = append(needs, need)
	}
	return needs
}

// ExpectedProfiles returns a profile for each sandbox that the hosts should have room for before a firm starts: the shared
// sandboxes, the monitors', the CEO's, each member's, and for each expected hire the profile of the role with the most memory.
func ExpectedProfiles(firm *api.FirmSpec) []*api.Profile {
	hires := slices.Repeat([]*api.Profile{largestHire(firm)}, expectedHires(firm))
	return slices.Concat(ProfilesBeforeWorkers(firm), lists.Map(startingRoles(firm), func(r Role) *api.Profile { return r.Profile }), hires)
}

// ProfilesBeforeWorkers returns the profiles of the shared sandboxes and the monitors', with which ExpectedProfiles starts.
func ProfilesBeforeWorkers(firm *api.FirmSpec) []*api.Profile {
	return append(SharedProfiles(firm), monitorProfiles(firm)...)
}

// startingRoles returns the roles of the CEO and of each member of the team, in that order.
func startingRoles(firm *api.FirmSpec) []Role {
	roles := []Role{ResolveRole(firm, CEO)}
	for i := range firm.GetTeam() {
		roles = append(roles, MemberRole(firm, i))
	}
	return roles
}

// expectedHires returns how many workers a firm is expected to add to those that it starts with. Unless expected_workers says
// otherwise, a firm with a team adds none.
func expectedHires(firm *api.FirmSpec) int {
	switch {
	case !HiringOpen(firm):
		return 0
	case len(firm.GetTeam()) > 0:
		return max(int(firm.GetExpectedWorkers())-1-len(firm.GetTeam()), 0)
	}
	return int(cmp.Or(firm.GetExpectedWorkers(), defaultExpectedWorkers)) - 1
}

func largestHire(firm *api.FirmSpec) *api.Profile {
	profiles := lists.Map(HireableRoles(firm), func(name string) *api.Profile { return ResolveRole(firm, name).Profile })
	return slices.MaxFunc(profiles, func(a, b *api.Profile) int { return cmp.Compare(a.GetMemory(), b.GetMemory()) })
}

// ExpectedHarnesses guesses the harness of each worker that a firm expects, the CEO's and the team's first. Nobody knows yet which roles will be
// hired, so the hires cycle through the harnesses of the roles with the image and host labels that ExpectedProfiles assumes.
func ExpectedHarnesses(firm *api.FirmSpec) []string {
	reserved := largestHire(firm)
	var possible []string
	for _, name := range HireableRoles(firm) {
		r := ResolveRole(firm, name)
		fits := r.Profile.GetImage() == reserved.GetImage() && maps.Equal(r.Profile.GetHostLabels(), reserved.GetHostLabels())
		if fits && !slices.Contains(possible, r.Settings.GetHarness()) {
			possible = append(possible, r.Settings.GetHarness())
		}
	}
	harnesses := lists.Map(startingRoles(firm), func(r Role) string { return r.Settings.GetHarness() })
	for i := range expectedHires(firm) {
		harnesses = append(harnesses, possible[i%len(possible)])
	}
	return harnesses
}

// NewFeature names a feature that a firm uses and that Holdco's first release lacks, or returns "" if that release could run the
// firm.
func NewFeature(firm *api.FirmSpec) string {
	if slices.Contains(firm.GetCheckpointBefore(), "review") {
		return "`checkpoint_before: review`"
	}
	if field := level.NewField(firm); field != "" {
		return "`" + field + "`"
	}
	if level.NewField(AsFounded(firm)) != "" {
		return "the scenario " + firm.GetScenario().GetName() + ", whose timing has changed,"
	}
	if !HasSite(firm) {
		return "`production: none`"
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
	for _, role := range RoleBlocks(firm) {
		for _, tool := range append([]string{"take_back"}, reviewTools...) {
			if slices.Contains(role.GetTools(), tool) {
				return "the tool " + tool
			}
		}
	}
	return ""
}
