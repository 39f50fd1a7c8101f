package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/names"
	"holdco/internal/yamlfile"
)

// This file reads the grants that a firm file gives to the CEO and to the members of the team.

// maxGrants is the most grants that the file gives one worker.
const maxGrants = 200

// Grant is access that a worker holds from the firm's start. Level is empty for a resource that has no levels.
type Grant struct{ Resource, Level string }

// String spells the grant as a firm file does, as in "write on git".
func (g Grant) String() string {
	if g.Level == "" {
		return g.Resource
	}
	return g.Level + " on " + g.Resource
}

// ParseGrant reads "LEVEL on RESOURCE", or a resource that has no levels.
func ParseGrant(text string) (Grant, error) {
	var g Grant
	switch words := strings.Fields(text); {
	case len(words) == 3 && Word(words[1]) == "on":
		g = Grant{Resource: words[2], Level: Word(words[0])}
	case len(words) == 1:
		g.Resource = words[0]
	default:
		return g, fmt.Errorf("%s is not a grant; write LEVEL on RESOURCE, as in `write on git`, or a site or a secret alone, as in `net:example.com`", yamlfile.Quote(text))
	}
	if kind, name, _ := strings.Cut(g.Resource, ":"); Word(kind)+":" != SecretPrefix {
		g.Resource = Word(g.Resource)
	} else if g.Resource = SecretPrefix + name; names.CheckSecret(name) != nil {
		// The user may have pasted the value itself, so the error does not quote it.
		return g, errors.New("after secret: comes the name that was given in `holdco secret set NAME`, and never the value")
	}
	var err error
	if g.Resource, err = ParseResource(g.Resource); err != nil {
		return g, err
	}
	switch valid := LevelsOf(g.Resource); {
	case valid == nil && g.Level != "":
		return g, fmt.Errorf("%s has no levels; write it alone", g.Resource)
	case valid != nil && !slices.Contains(valid, g.Level):
		return g, fmt.Errorf("%s is granted at the level %s; write it as in `write on %[1]s`", g.Resource, yamlfile.Choices(valid))
	}
	return g, nil
}

// canonicalGrants returns grants that Check has passed in one spelling and order, and each once.
func canonicalGrants(texts []string) (canonical []string) {
	for _, text := range texts {
		g, _ := ParseGrant(text)
		canonical = append(canonical, g.String())
	}
	slices.Sort(canonical)
	return slices.Compact(canonical)
}

// checkGrants checks one worker's grants. Only a server can tell whether a secret exists, so office.Kickoff checks that.
func checkGrants(firm *api.FirmSpec, final FinalDenials, texts []string) error {
	if len(texts) > maxGrants {
		return yamlfile.Fieldf("grants", "has more than the limit of %d; use a wildcard such as net:*.example.com, or `rules`", maxGrants)
	}
	for i, text := range texts {
		if err := checkGrant(firm, final, text); err != nil {
			return yamlfile.Fieldf(fmt.Sprintf("grants.%d", i), "%v", err)
		}
	}
	return nil
}

func checkGrant(firm *api.FirmSpec, final FinalDenials, text string) error {
	g, err := ParseGrant(text)
	switch {
	case err != nil:
		return err
	case BelongsToProduction(g.Resource) && ProductionOf(firm).Sandbox == "":
		return fmt.Errorf("this firm has no cluster, so nobody can hold %s; remove the grant, or set `production: %s`", g, Kubernetes)
	case g == Grant{KubeSandbox, "admin"} && ReleasesByPipeline(firm) && !HasReview(firm): // Under review it counts as write.
		return errors.New("with `release: pipeline`, nobody holds admin on the cluster; grant admin on git, which releases")
	case final.Covers(g.Resource):
		return fmt.Errorf("final_rules deny %s, and no grant passes them; remove the grant, or list the site under that rule's `except`", g.Resource)
	}
	return nil
}
