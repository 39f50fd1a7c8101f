package policy

import (
	"slices"
	"strings"
)

// exception is a destination that a net rule leaves to the rules after it.
type exception struct {
	host  hostPattern
	ports []portRange
}

func (r *rule) hasException(t Target) bool {
	return slices.ContainsFunc(r.except, func(e exception) bool {
		return e.host.covers(t) && slices.ContainsFunc(e.ports, func(p portRange) bool { return p.low <= t.Port && t.Port <= p.high })
	})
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
