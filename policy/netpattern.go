package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
)

const maxPort = 65535

// hostPattern is the HOST of a net rule. Its zero value is "*".
type hostPattern struct {
	name     string
	wildcard bool // *.name
	prefix   netip.Prefix
}

func (h hostPattern) covers(t Target) bool {
	switch {
	case h.prefix.IsValid():
		return h.prefix.Contains(t.Addr)
	case h.wildcard:
		return strings.HasSuffix(t.Name, "."+h.name)
	}
	return h.name == "" || h.name == t.Name
}

type portRange struct{ low, high int }

func (r portRange) contains(port int) bool { return r.low <= port && port <= r.high }

// exception is an entry of a net rule's except list: a destination that the rule leaves to the rules after it.
type exception struct {
	host  hostPattern
	ports []portRange
}

func (r *rule) hasException(t Target) bool {
	return slices.ContainsFunc(r.except, func(e exception) bool {
		return e.host.covers(t) && slices.ContainsFunc(e.ports, func(p portRange) bool { return p.contains(t.Port) })
	})
}

// parseNet reads HOST[:PORT].
func parseNet(s string) (hostPattern, []portRange, error) {
	if strings.Contains(s, "://") {
		return hostPattern{}, nil, fmt.Errorf("%s is a URL; give HOST[:PORT] here, and any path under paths", yamlfile.Quote(s))
	}
	host, ports := s, []portRange{{80, 80}, {443, 443}}
	if i := strings.LastIndexByte(s, ':'); i >= 0 && hasPort(s[:i]) {
		r, err := parsePorts(s[i+1:])
		if err != nil {
			return hostPattern{}, nil, err
		}
		host, ports = s[:i], []portRange{r}
	}
	pattern, err := parseHostPattern(host)
	return pattern, ports, err
}

// OnEveryPort widens a denial of a whole host that names no port into a denial of all of its ports. It returns any other rule
// unchanged.
func OnEveryPort(r *api.Rule) *api.Rule {
	host := strings.TrimSpace(r.GetNet())
	_, ports, err := parseNet(host)
	if err != nil || len(ports) == 1 || !strings.EqualFold(r.GetAction(), Deny) || len(r.GetMethods())+len(r.GetPaths()) > 0 {
		return r
	}
	if strings.Contains(host, ":") && !strings.ContainsAny(host, "]/") {
		host = "[" + host + "]"
	}
	r = proto.CloneOf(r)
	r.Net = host + ":*"
	return r
}

// hasPort reports whether a rule's last colon starts a port and is not part of an IPv6 address, given the text before that colon.
func hasPort(before string) bool {
	return !strings.Contains(before, ":") && !strings.HasPrefix(before, "[") || strings.ContainsAny(before, "]/")
}

func parsePorts(s string) (portRange, error) {
	if s == "*" {
		return portRange{1, maxPort}, nil
	}
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	low, errLow := strconv.ParseUint(from, 10, 16)
	high, errHigh := strconv.ParseUint(to, 10, 16)
	if errLow != nil || errHigh != nil || low == 0 || low > high {
		return portRange{}, fmt.Errorf(`%s is not a port; use a number from 1 to 65535, a range like 8000-8100, or "*"`, yamlfile.Quote(s))
	}
	return portRange{int(low), int(high)}, nil
}

func parseHostPattern(s string) (hostPattern, error) {
	if s == "*" {
		return hostPattern{}, nil
	}
	if strings.Contains(s, "/") {
		return parseCIDR(s)
	}
	host, wildcard := strings.CutPrefix(s, "*.")
	if strings.Contains(host, "*") {
		return hostPattern{}, fmt.Errorf(`%s: "*" stands alone or as the first part, like *.example.com`, yamlfile.Quote(s))
	}
	name, addr, err := parseHost(host)
	switch {
	case err != nil || name != "":
		return hostPattern{name: name, wildcard: wildcard}, err
	case wildcard:
		return hostPattern{}, errors.New(`"*." goes before a name; write a range of addresses like 203.0.113.0/24`)
	case !strings.Contains(host, ":") && host != addr.String():
		return hostPattern{}, fmt.Errorf("%s would mean the address %s; write it as four plain numbers", yamlfile.Quote(host), addr)
	}
	return hostPattern{prefix: netip.PrefixFrom(addr, addr.BitLen())}, nil
}

func parseCIDR(s string) (hostPattern, error) {
	addr, bits, _ := strings.Cut(unbracket(s), "/")
	prefix, err := netip.ParsePrefix(unbracket(addr) + "/" + bits)
	if err != nil {
		return hostPattern{}, fmt.Errorf("%s is not a range like 203.0.113.0/24; a URL's path goes under paths", yamlfile.Quote(s))
	}
	return hostPattern{prefix: canonicalPrefix(prefix)}, nil
}

func canonicalPrefix(p netip.Prefix) netip.Prefix {
	for _, c := range ipv4InIPv6 {
		if p.Bits() >= c.Bits() && c.Contains(p.Addr()) {
			return netip.PrefixFrom(CanonicalAddr(p.Addr()), min(p.Bits()-c.Bits(), 32)).Masked()
		}
	}
	return p.Masked()
}
