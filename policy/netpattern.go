package policy

import (
	"errors"
	"fmt"
	"net/netip"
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

type portRange struct{ low, high int }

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

// OnEveryPort returns a denial of a whole host that names no port as one for all of its ports, and any other rule as it is.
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

// hasPort tells, from the text before the last colon, whether that colon belongs to an IPv6 address.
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
	host, below := strings.CutPrefix(s, "*.")
	if strings.Contains(host, "*") {
		return hostPattern{}, fmt.Errorf(`%s: "*" stands alone or as the first part, like *.example.com`, yamlfile.Quote(s))
	}
	name, addr, err := parseHost(host)
	switch {
	case err != nil || name != "":
		return hostPattern{name: name, wildcard: below}, err
	case below:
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
