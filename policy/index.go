package policy

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
	"strings"
)

// netIndex finds the rules for a destination by its labels, its address and its port, so that the
// cost of a decision hardly grows with the rules for other destinations.
type netIndex struct {
	everywhere       bucket
	names, wildcards map[string]bucket
	blocks           []block // by their first address, and then the wider first
}

// bucket holds the rules of one host pattern: those for a range of ports, and then the others by their port.
type bucket []entry

type entry struct {
	portRange
	rule *rule
}

// singlePort is the entry's one port, or 0.
func (e entry) singlePort() int {
	if e.low == e.high {
		return e.low
	}
	return 0
}

// block is a range of addresses. Two are apart, or one is within the other.
type block struct {
	netip.Prefix
	parent int // the narrowest block around this one, or -1
	bucket bucket
}

func newNetIndex(rules []*rule) netIndex {
	buckets := map[hostPattern]bucket{}
	for _, r := range rules {
		for _, ports := range r.ports {
			buckets[r.host] = append(buckets[r.host], entry{ports, r})
		}
	}
	x := netIndex{names: map[string]bucket{}, wildcards: map[string]bucket{}}
	for host, b := range buckets {
		slices.SortFunc(b, func(a, b entry) int { return a.singlePort() - b.singlePort() })
		switch {
		case host.prefix.IsValid():
			x.blocks = append(x.blocks, block{Prefix: host.prefix, bucket: b})
		case host.wildcard:
			x.wildcards[host.name] = b
		case host.name != "":
			x.names[host.name] = b
		default:
			x.everywhere = b
		}
	}
	slices.SortFunc(x.blocks, func(a, b block) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	for i := range x.blocks {
		x.blocks[i].parent = x.enclosingBlock(x.blocks[i].Addr(), i-1)
	}
	return x
}

// enclosingBlock returns the narrowest block that holds addr, of block i and those around it, or -1.
func (x *netIndex) enclosingBlock(addr netip.Addr, i int) int {
	for i >= 0 && !x.blocks[i].Contains(addr) {
		i = x.blocks[i].parent
	}
	return i
}

// buckets yields all whose pattern covers the name or the address; either may be zero.
func (x *netIndex) buckets(name string, addr netip.Addr, yield func(bucket)) {
	yield(x.everywhere)
	yield(x.names[name])
	for _, name, more := strings.Cut(name, "."); more; _, name, more = strings.Cut(name, ".") {
		yield(x.wildcards[name])
	}
	after := sort.Search(len(x.blocks), func(i int) bool { return addr.Less(x.blocks[i].Addr()) })
	for i := x.enclosingBlock(addr, after-1); i >= 0; i = x.blocks[i].parent {
		yield(x.blocks[i].bucket)
	}
}

// find returns the rules whose host and port cover t, in order of precedence.
func (x *netIndex) find(t Target) (found []*rule) {
	x.buckets(t.Name, t.Addr, func(b bucket) {
		for ; len(b) > 0 && b[0].singlePort() == 0; b = b[1:] {
			if b[0].low <= t.Port && t.Port <= b[0].high {
				found = append(found, b[0].rule)
			}
		}
		for b = b[sort.Search(len(b), func(i int) bool { return b[i].low >= t.Port }):]; len(b) > 0 && b[0].low == t.Port; b = b[1:] {
			found = append(found, b[0].rule)
		}
	})
	slices.SortFunc(found, func(a, b *rule) int { return a.order - b.order })
	return found
}
