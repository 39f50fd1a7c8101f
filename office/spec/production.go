package spec

import (
	"slices"

	"holdco/api"
)

// GitSandbox names the shared sandbox that holds a firm's repository.
const GitSandbox = "git"

// Static is the default kind of production: the servers serve the public/ folder of the newest release tag.
const Static = "static"

// Production describes a kind of production, which is where a firm's product runs. Each kind has a row in productions,
// and an implementation of the interface production in package office. Every field but Name may be empty.
type Production struct {
	// Name is the value of `production` in a firm file.
	Name string
	// Sandbox names the shared sandbox in which the product runs. Workers ask for access to a resource of the same name,
	// and reach the sandbox at SANDBOX.FIRM.internal.
	Sandbox string
	// SitePrefix starts a resource that lets that sandbox reach a site, as "net:" does for a worker's own sandbox.
	SitePrefix string
	// OpenHosts are the sites that the sandbox reaches with no grant, even in a sweep that limits what its runs reach.
	OpenHosts []string

	profile func(firm *api.FirmSpec) *api.Profile
	prompts func(firm *api.FirmSpec) []string
	// check and fillIn handle the kind's own keys in the firm file, for Check and FilledIn. They run for every firm, since
	// a file may hold the keys of a kind that it doesn't use.
	check  func(firm *api.FirmSpec) error
	fillIn func(filled, firm *api.FirmSpec)
}

// productions lists the kinds of production, the default first.
var productions = []*Production{{Name: Static}, &kubernetes}

// ProductionOf returns a firm's kind of production, which must not be changed.
func ProductionOf(firm *api.FirmSpec) *Production {
	return productions[max(slices.IndexFunc(productions, func(p *Production) bool { return p.Name == firm.GetProduction() }), 0)]
}

func productionNames() (names []string) {
	for _, kind := range productions {
		names = append(names, kind.Name)
	}
	return names
}

// ProductionProfile returns the profile of the sandbox in which a firm's product runs, or nil if it needs no sandbox.
func ProductionProfile(firm *api.FirmSpec) *api.Profile {
	if profile := ProductionOf(firm).profile; profile != nil {
		return profile(firm)
	}
	return nil
}

// ProductionPrompts names the files in office/prompts that tell workers how to deploy.
func ProductionPrompts(firm *api.FirmSpec) []string {
	if prompts := ProductionOf(firm).prompts; prompts != nil {
		return prompts(firm)
	}
	return nil
}

// SharedProfiles returns the profiles of a firm's shared sandboxes, which all start before any worker's sandbox.
func SharedProfiles(firm *api.FirmSpec) []*api.Profile {
	if production := ProductionProfile(firm); production != nil {
		return []*api.Profile{GitProfile(firm), production}
	}
	return []*api.Profile{GitProfile(firm)}
}

// IsSharedSandbox reports whether a name is that of the git sandbox, or of the sandbox of any kind of production.
func IsSharedSandbox(name string) bool {
	return name == GitSandbox || name != "" && slices.ContainsFunc(productions, func(p *Production) bool { return p.Sandbox == name })
}

// IsProductionSitePrefix reports whether a prefix is the SitePrefix of any kind of production.
func IsProductionSitePrefix(prefix string) bool {
	return prefix != "" && slices.ContainsFunc(productions, func(p *Production) bool { return p.SitePrefix == prefix })
}

func checkProduction(firm *api.FirmSpec) error {
	for _, kind := range productions {
		if kind.check == nil {
			continue
		}
		if err := kind.check(firm); err != nil {
			return err
		}
	}
	return nil
}
