package office

import (
	"net/netip"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/names"
	"holdco/office/spec"
	"holdco/policy"
)

// A resource is something that a worker can be granted: the name of a shared sandbox, such as "git", or else "drive:SPACE",
// "net:HOST[:PORT]" or "secret:NAME". A kind of production may add a prefix like "net:", for the sites that its sandbox reaches.
const (
	resourceGit  = "git"
	drivePrefix  = "drive:"
	netPrefix    = "net:"
	secretPrefix = "secret:"
)

const (
	levelRead  = "read"
	levelWrite = "write"
	levelAdmin = "admin"
)

// levels is in rising order, and each level of access includes the levels before it.
var levels = []string{levelRead, levelWrite, levelAdmin}

func covers(have, want string) bool { return slices.Index(levels, have) >= slices.Index(levels, want) }

// checkLevel refuses an unknown level. It accepts "", which stands for no level.
func checkLevel(level string) error {
	if level != "" && !slices.Contains(levels, level) {
		return refuse("%.40q is not a level; give one of: %s", level, strings.Join(levels, ", "))
	}
	return nil
}

// levelsOf returns the levels at which a resource is granted. It returns nil for a site or a secret, which has no levels.
func levelsOf(resource string) []string {
	switch {
	case spec.IsSharedSandbox(resource):
		return levels
	case strings.HasPrefix(resource, drivePrefix):
		return levels[:2]
	}
	return nil
}

// DescribeAccess names a resource at a level, as in "write on git".
func DescribeAccess(resource, level string) string {
	if level == "" {
		return resource
	}
	return level + " on " + resource
}

// parseResource checks a resource, and returns its canonical spelling.
func parseResource(s string) (string, error) {
	s = normalizeResource(s)
	if name, ok := strings.CutPrefix(s, secretPrefix); ok {
		if names.CheckSecret(name) != nil {
			return "", refuse("%q can't be a secret's name; write it as The Board gave it", name)
		}
		return s, nil
	}
	if space, ok := strings.CutPrefix(s, drivePrefix); ok {
		return s, checkSpace(space)
	}
	if prefix, target, ok := cutSite(s); ok {
		site, err := parseSite(target)
		return strings.Replace(site, netPrefix, prefix, 1), err
	}
	if !spec.IsSharedSandbox(s) {
		return "", refuse("%q is not a resource; write git, cluster, drive:SPACE, net:HOST, pods:HOST or secret:NAME", s)
	}
	return s, nil
}

func isSitePrefix(prefix string) bool {
	return prefix == netPrefix || spec.IsProductionSitePrefix(prefix)
}

// cutSite splits a resource that names a site into its prefix and HOST[:PORT]. It reports false for any other resource.
func cutSite(resource string) (prefix, target string, ok bool) {
	kind, target, found := strings.Cut(resource, ":")
	return kind + ":", target, found && isSitePrefix(kind+":")
}

// belongsToProduction reports whether a resource is the sandbox of some kind of production, or a site for that sandbox to reach.
func belongsToProduction(resource string) bool {
	prefix, _, isSite := cutSite(resource)
	return isSite && prefix != netPrefix || resource != resourceGit && spec.IsSharedSandbox(resource)
}

func parseSite(target string) (string, error) {
	if err := policy.CheckRule(&api.Rule{Action: "allow", Net: target}); err != nil {
		return "", refuse("%q is not a site; write net:example.com, net:*.example.com or net:example.com:8443", target)
	}
	host, port := splitSite(target)
	if canonical, err := policy.CanonicalHost(host); err == nil {
		host = canonical
	}
	if host == "internal" || strings.HasSuffix(host, ".internal") {
		return "", refuse("names under .internal are not granted as sites; for the repository, ask for the resource git")
	}
	if port == "" {
		if strings.Contains(host, ":") {
			return netPrefix + target, nil
		}
		return netPrefix + host, nil
	}
	return netPrefix + spec.Endpoint(host, port), nil
}

// splitSite splits HOST[:PORT]. An IPv6 address has a port only if it is in brackets.
func splitSite(target string) (host, port string) {
	if i := strings.LastIndexByte(target, ':'); i >= 0 && (strings.Count(target, ":") == 1 || strings.HasSuffix(target[:i], "]")) {
		target, port = target[:i], target[i+1:]
	}
	return strings.Trim(target, "[]"), port
}

// isPrivateAddress reports whether a resource names a non-public IP address, or a range, which may hold such addresses. Even with a
// grant, netguard refuses to connect to those unless the cluster's operator has allowed them.
func isPrivateAddress(resource string) bool {
	_, target, ok := cutSite(resource)
	if !ok {
		return false
	}
	host, _ := splitSite(target)
	addr, err := netip.ParseAddr(host)
	shared := netip.MustParsePrefix("100.64.0.0/10")
	return strings.Contains(host, "/") || err == nil && (!addr.IsGlobalUnicast() || addr.IsPrivate() || shared.Contains(addr.Unmap()))
}
