package policy

import (
	"net/netip"
	"slices"
	"strings"
)

// netIndex finds the rules for a destination by its labels, prefix lengths and port, so that the
// cost of a decision doesn't grow with the rules for other destinations.
type netIndex struct {
	hosts   map[hostPattern]*bucket
	lengths []int // of the prefixes in hosts
}

// bucket holds the rules of one host pattern.
type bucket struct {
	all    []*rule
	byPort map[int][]*rule
	ranged []*rule
}

func (x *netIndex) add(r *rule) {
	if x.hosts == nil {
		x.hosts = map[hostPattern]*bucket{}
	}
	b := x.hosts[r.host]
	if b == nil {
		b = &bucket{byPort: map[int][]*rule{}}
		x.hosts[r.host] = b
	}
	if bits := r.host.prefix.Bits(); bits >= 0 && !slices.Contains(x.lengths, bits) {
		x.lengths = append(x.lengths, bits)
	}
	b.all = append(b.all, r)
	for _, ports := range r.ports {
		if ports.low == ports.high {
			b.byPort[ports.low] = append(b.byPort[ports.low], r)
		} else {
			b.ranged = append(b.ranged, r)
		}
	}
}

// buckets returns those whose pattern covers the name or the address; either may be zero.
func (x *netIndex) buckets(name string, addr netip.Addr) (found []*bucket) {
	try := func(h hostPattern) {
		if b := x.hosts[h]; b != nil {
			found = append(found, b)
		}
	}
	try(hostPattern{})
	for below := false; name != ""; below = true {
		try(hostPattern{name: name, below: below})
		_, name, _ = strings.Cut(name, ".")
	}
	for _, bits := range x.lengths {
		if prefix, err := addr.Prefix(bits); err == nil && prefix.IsValid() {
			try(hostPattern{prefix: prefix})
		}
	}
	return found
}

// find returns the rules whose host and port cover t, in order of precedence.
func (x *netIndex) find(t Target) (found []*rule) {
	for _, b := range x.buckets(t.Name, t.Addr) {
		found = append(found, b.byPort[t.Port]...)
		for _, r := range b.ranged {
			if r.ports[0].low <= t.Port && t.Port <= r.ports[0].high {
				found = append(found, r)
			}
		}
	}
	slices.SortFunc(found, func(a, b *rule) int { return a.order - b.order })
	return found
}
