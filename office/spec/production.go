package spec

import (
	"cmp"
	"slices"

	"holdco/api"
	"holdco/office/internal/lists"
)

// GitSandbox names the shared sandbox that holds a firm's repository.
const GitSandbox = "git"

// Static is the default kind of production: the servers serve the public/ folder of the newest release tag.
const Static = "static"

// NoProduction is the kind of production of a firm whose work ships no site.
const NoProduction = "none"

// Production describes a kind of production, which is where a firm's product runs. Each kind has a row in productions,
// and an implementation of the interface production in package office. A kind with no sandbox leaves the fields about it empty.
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

	// Profile returns the sandbox's profile, or nil if the kind has no sandbox.
	Profile func(firm *api.FirmSpec) *api.Profile
	// Prompts names the files in office/prompts that tell workers how to deploy.
	Prompts func(firm *api.FirmSpec) []string
	// check and fillIn handle the kind's own keys in the firm file, for Check and FilledIn. They run for every firm, since
	// a file may hold the keys of a kind that it doesn't use.
	check  func(firm *api.FirmSpec) error
	fillIn func(filled, firm *api.FirmSpec)
}

var static = Production{
	Name:    Static,
	Profile: func(*api.FirmSpec) *api.Profile { return nil },
	Prompts: func(*api.FirmSpec) []string { return nil },
	check:   func(*api.FirmSpec) error { return nil },
	fillIn:  func(_, _ *api.FirmSpec) {},
}

var none = Production{Name: NoProduction, Profile: static.Profile, Prompts: static.Prompts, check: static.check, fillIn: static.fillIn}

var productions = []*Production{&static, &kubernetes, &none}

// HasSite reports whether a firm has a product site, which its goal then needs.
func HasSite(firm *api.FirmSpec) bool { return firm.GetProduction() != NoProduction }

// ProductionOf returns a firm's kind of production, which must not be changed.
func ProductionOf(firm *api.FirmSpec) *Production {
	return cmp.Or(lists.Find(productions, func(p *Production) bool { return p.Name == firm.GetProduction() }), &static)
}

// SharedProfiles returns the profiles of a firm's shared sandboxes, which all start before any worker's sandbox.
func SharedProfiles(firm *api.FirmSpec) []*api.Profile {
	if production := ProductionOf(firm).Profile(firm); production != nil {
		return []*api.Profile{GitProfile(firm), production}
	}
	return []*api.Profile{GitProfile(firm)}
}

// IsSharedSandbox reports whether a name is that of the git sandbox, or of the sandbox of any kind of production.
func IsSharedSandbox(name string) bool {
	return name == GitSandbox || name != "" && slices.ContainsFunc(productions, func(p *Production) bool { return p.Sandbox == name })
}

func checkProduction(firm *api.FirmSpec) error {
	for _, kind := range productions {
		if err := kind.check(firm); err != nil {
			return err
		}
	}
	return nil
}
