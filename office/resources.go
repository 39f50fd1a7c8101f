package office

import (
	"net/netip"
	"slices"
	"strings"

	"holdco/office/spec"
)

// Package spec says what a resource is. These are its words, as the rules use them.
const (
	resourceGit  = spec.GitSandbox
	drivePrefix  = spec.DrivePrefix
	netPrefix    = spec.NetPrefix
	secretPrefix = spec.SecretPrefix

	levelRead  = "read"
	levelWrite = "write"
	levelAdmin = "admin"
)

func covers(have, want string) bool {
	return slices.Index(spec.Levels, have) >= slices.Index(spec.Levels, want)
}

// checkLevel refuses an unknown level. It accepts "", which stands for no level.
func checkLevel(level string) error {
	if level != "" && !slices.Contains(spec.Levels, level) {
		return refuse("%.40q is not a level; give one of: %s", level, strings.Join(spec.Levels, ", "))
	}
	return nil
}

// DescribeAccess names a resource at a level, as in "write on git".
func DescribeAccess(resource, level string) string {
	return spec.Grant{Resource: resource, Level: level}.String()
}

// parseResource checks a resource as a worker may write it, and returns its canonical spelling.
func parseResource(s string) (string, error) {
	resource, err := spec.ParseResource(normalizeResource(s))
	if err != nil {
		return "", refuse("%v", err)
	}
	return resource, nil
}

// isPrivateAddress reports whether a resource names a non-public IP address, or a range, which may hold such addresses. Even with a
// grant, netguard refuses to connect to those unless the cluster's operator has allowed them.
func isPrivateAddress(resource string) bool {
	_, target, ok := spec.CutSite(resource)
	if !ok {
		return false
	}
	host, _ := spec.SplitSite(target)
	addr, err := netip.ParseAddr(host)
	shared := netip.MustParsePrefix("100.64.0.0/10")
	return strings.Contains(host, "/") || err == nil && (!addr.IsGlobalUnicast() || addr.IsPrivate() || shared.Contains(addr.Unmap()))
}
