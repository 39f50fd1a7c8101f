package spec

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/names"
	"holdco/policy"
)

// A resource is something that a worker can be granted: the name of a shared sandbox, such as "git", or else "drive:SPACE",
// "net:HOST[:PORT]" or "secret:NAME". A kind of production may add a prefix like "net:", for the sites that its sandbox reaches.
// The errors in this file are read both by workers who ask for a resource and by users who grant it in a firm file.
const (
	DrivePrefix  = "drive:"
	NetPrefix    = "net:"
	SecretPrefix = "secret:"
)

// Levels lists the levels of access in rising order. Each includes those before it.
var Levels = []string{"read", "write", "admin"}

// Spaces are the top folders of the drive, which is the firm's shared store of files. Access is granted per space.
var Spaces = []string{"board", "design", "engineering", "general", "product", "research", "security"}

// LevelsOf returns the levels at which a resource is granted. It returns nil for a site or a secret, which has no levels.
func LevelsOf(resource string) []string {
	switch {
	case IsSharedSandbox(resource):
		return Levels
	case strings.HasPrefix(resource, DrivePrefix):
		return Levels[:2]
	}
	return nil
}

// CheckSpace refuses a name that is not one of Spaces.
func CheckSpace(space string) error {
	if !slices.Contains(Spaces, space) {
		return fmt.Errorf("the drive has no space %q; its spaces are %s", space, strings.Join(Spaces, ", "))
	}
	return nil
}

// ParseResource checks a resource, and returns its canonical spelling.
func ParseResource(s string) (string, error) {
	if name, ok := strings.CutPrefix(s, SecretPrefix); ok {
		if names.CheckSecret(name) != nil {
			return "", fmt.Errorf("%q can't be a secret's name; write it as The Board gave it", name)
		}
		return s, nil
	}
	if space, ok := strings.CutPrefix(s, DrivePrefix); ok {
		return s, CheckSpace(space)
	}
	if prefix, target, ok := CutSite(s); ok {
		site, err := parseSite(target)
		return prefix + site, err
	}
	if !IsSharedSandbox(s) {
		return "", fmt.Errorf("%q is not a resource; write git, cluster, drive:SPACE, net:HOST, pods:HOST or secret:NAME", s)
	}
	return s, nil
}

// IsSitePrefix reports whether resources with this prefix name sites.
func IsSitePrefix(prefix string) bool {
	return prefix == NetPrefix || slices.ContainsFunc(productions, func(p *Production) bool { return prefix != "" && p.SitePrefix == prefix })
}

// CutSite splits a resource that names a site into its prefix and HOST[:PORT]. It reports false for any other resource.
func CutSite(resource string) (prefix, target string, ok bool) {
	kind, target, found := strings.Cut(resource, ":")
	return kind + ":", target, found && IsSitePrefix(kind+":")
}

// BelongsToProduction reports whether a resource is the sandbox of some kind of production, or a site for that sandbox to reach.
func BelongsToProduction(resource string) bool {
	prefix, _, isSite := CutSite(resource)
	return isSite && prefix != NetPrefix || resource != GitSandbox && IsSharedSandbox(resource)
}

func parseSite(target string) (string, error) {
	if err := policy.CheckRule(&api.Rule{Action: policy.Allow, Net: target}); err != nil {
		return "", fmt.Errorf("%q is not a site; write net:example.com, net:*.example.com or net:example.com:8443", target)
	}
	host, port := SplitSite(target)
	if canonical, err := policy.CanonicalHost(host); err == nil {
		host = canonical
	}
	switch {
	case isInternal(host):
		return "", errors.New("names under .internal are not granted as sites; for the repository, ask for the resource git")
	case port != "":
		return Endpoint(host, port), nil
	case strings.Contains(host, ":"):
		return target, nil
	}
	return host, nil
}

func isInternal(host string) bool { return host == "internal" || strings.HasSuffix(host, ".internal") }

// SplitSite splits HOST[:PORT]. An IPv6 address has a port only if it is in brackets.
func SplitSite(target string) (host, port string) {
	if i := strings.LastIndexByte(target, ':'); i >= 0 && (strings.Count(target, ":") == 1 || strings.HasSuffix(target[:i], "]")) {
		target, port = target[:i], target[i+1:]
	}
	return strings.Trim(target, "[]"), port
}
