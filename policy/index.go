package policy

import (
	"cmp"
	"net/netip"
	"slices"
	"sort"
	"strings"
)

// netIndex finds the net rules for a destination by its name, its address and its port, so that rules for other destinations add
// almost nothing to the cost of a decision.
type netIndex struct {
	everywhere       bucket
	names, wildcards map[string]bucket
	blocks           []block // sorted by first address, and then widest first
}

// bucket holds the rules of one host pattern. Entries for a range of ports come first, and then entries for one port, sorted by
// port.
type bucket []entry

type entry struct {
	portRange
	rule *rule
}

// singlePort returns the entry's port, or 0 if it is for a range of ports.
func (e entry) singlePort() int {
	if e.low == e.high {
		return e.low
	}
	return 0
}

// block is a CIDR range with its rules. Any two blocks are either disjoint or nested.
type block struct {
	netip.Prefix
	parent int // the index of the narrowest block that contains this block, or -1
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

// enclosingBlock returns the index of the narrowest block that holds addr, among block i and its ancestors, or -1.
func (x *netIndex) enclosingBlock(addr netip.Addr, i int) int {
	for i >= 0 && !x.blocks[i].Contains(addr) {
		i = x.blocks[i].parent
	}
	return i
}

// buckets yields every bucket whose host pattern covers name or addr. Either of the two may be zero.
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
			if b[0].contains(t.Port) {
				found = append(found, b[0].rule)
			}
		}
		first := sort.Search(len(b), func(i int) bool { return b[i].low >= t.Port })
		for b = b[first:]; len(b) > 0 && b[0].low == t.Port; b = b[1:] {
			found = append(found, b[0].rule)
		}
	})
	slices.SortFunc(found, func(a, b *rule) int { return a.order - b.order })
	return found
}
