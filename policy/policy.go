// Package policy decides what a sandbox may connect to, run, read and write. Hosts use it to make those decisions, and servers
// and the holdco command use it to check rules. Layers of rules and a time go in; an action comes out, with the rule and the
// reason.
//
// It does no I/O: it never reads a clock, resolves a name or enforces anything.
package policy

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"holdco/api"
	"holdco/internal/pattern"
	"holdco/internal/yamlfile"
)

// Layer is a named list of rules, of which the first that matches wins.
type Layer struct {
	Name  string
	Rules []*api.Rule
}

// Options are the parts of a policy that are not rules.
type Options struct {
	// Ask makes the action for traffic that no rule matches "ask" instead of "deny".
	Ask bool
}

// Decision is an action, with the rule that chose it and the reason. Rule is the rule's id, or its text if it has no id.
type Decision struct {
	Action string `json:"action"`
	Rule   string `json:"rule"`
	Layer  string `json:"layer"`
	Reason string `json:"reason"`
}

// These values appear as Decision.Layer when no written rule decided: for a built-in check, and for when no rule matches.
const (
	BuiltinLayer = "builtin"
	DefaultLayer = "default"
)

// Refuse returns a built-in denial, which no written rule made. rule names the check that refused.
func Refuse(rule, format string, a ...any) Decision {
	return Decision{Action: Deny, Rule: rule, Layer: BuiltinLayer, Reason: fmt.Sprintf(format, a...)}
}

var (
	noPolicy  = Refuse("no-policy", "no policy is in force")
	unmatched = Decision{Action: Allow, Layer: DefaultLayer, Reason: "no rule matches"}
)

// Policy is a compiled set of layers. It never changes, so any number of goroutines may share it.
// A nil *Policy denies everything.
type Policy struct {
	ask      bool
	private  []netip.Prefix
	servers  []Target
	net      netIndex
	exec     []*rule
	fs       map[string][]*rule // by folder
	expiries []time.Time        // sorted
}

// Compile checks and indexes layers, which are given in order of precedence.
func Compile(layers []Layer, o Options) (*Policy, error) {
	p := &Policy{ask: o.Ask, fs: map[string][]*rule{}}
	var net []*rule
	order := 0
	for _, layer := range layers {
		for i, in := range layer.Rules {
			r, err := compileRule(Tidy(in), pattern.Parse)
			if err != nil {
				return nil, fmt.Errorf("layer %s: %w", layer.Name, yamlfile.Under(fmt.Sprint("rules.", i), err))
			}
			r.Layer, r.order = strings.TrimSpace(layer.Name+" "+in.GetFrom()), order
			order++
			switch {
			case r.program != nil:
				p.exec = append(p.exec, r)
			case r.folder != "":
				p.fs[r.folder] = append(p.fs[r.folder], r)
			default:
				net = append(net, r)
			}
			if !r.expires.IsZero() {
				p.expiries = append(p.expiries, r.expires)
			}
		}
	}
	p.net = newNetIndex(net)
	slices.SortFunc(p.expiries, time.Time.Compare)
	return p, nil
}

// WithPrivate returns a copy of p in which rules can allow addresses in the given private ranges, which the operator has listed.
// servers are trusted hosts, such as local model servers: a rule for exactly such a name also allows the name's address in those
// ranges. Each has a Name, and a Port that is 0 for any port.
func (p *Policy) WithPrivate(ranges []netip.Prefix, servers ...Target) *Policy {
	if p == nil {
		return nil
	}
	q := *p
	q.private, q.servers = nil, servers
	for _, prefix := range ranges {
		q.private = append(q.private, canonicalPrefix(prefix))
	}
	return &q
}

// NextExpiry returns the first time after now at which a rule expires, or the zero time.
func (p *Policy) NextExpiry(now time.Time) time.Time {
	if p != nil {
		if i, _ := slices.BinarySearchFunc(p.expiries, now.Add(1), time.Time.Compare); i < len(p.expiries) {
			return p.expiries[i]
		}
	}
	return time.Time{}
}

// Exec decides whether program may start. args leaves out the program's own name.
func (p *Policy) Exec(program string, args []string, now time.Time) Decision {
	return p.ExecWithin(new(pattern.Work), program, args, now)
}

// ExecWithin is like Exec, but charges its pattern matching to work, so that several decisions can share one limit.
func (p *Policy) ExecWithin(work *pattern.Work, program string, args []string, now time.Time) Decision {
	if p == nil {
		return noPolicy
	}
	program, line := path.Clean(program), strings.Join(args, " ")
	for _, r := range p.exec {
		if !r.inForce(now) {
			continue
		}
		switch covered, err := r.matchesCommand(program, line, work); {
		case err != nil:
			return tooMuchWork(r, "pass fewer or shorter arguments")
		case covered:
			return r.Decision
		}
	}
	return unmatched
}

// tooMuchWork is the denial for when pattern matching reached its limit on work at rule r. It fails closed, since r or a later
// rule might have denied.
func tooMuchWork(r *rule, fix string) Decision {
	return Refuse("too-long", "it is too long to check against the patterns of the rules, from the rule %s on; %s", yamlfile.Quote(r.Rule), fix)
}

// HasExecRules reports whether any exec rule is in force.
func (p *Policy) HasExecRules(now time.Time) bool {
	return slices.ContainsFunc(p.exec, func(r *rule) bool { return r.inForce(now) })
}

// FSPaths lists the paths that the file rules in force name. Any other path has the same access as its parent folder.
func (p *Policy) FSPaths(now time.Time) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.fs)), func(folder string) bool {
		return !slices.ContainsFunc(p.fs[folder], func(r *rule) bool { return r.inForce(now) })
	})
}

// FS decides whether the file at a full path may be read, or written.
func (p *Policy) FS(file string, write bool, now time.Time) Decision {
	if p == nil {
		return noPolicy
	}
	if !path.IsAbs(file) {
		return Refuse("malformed", `%s is not a full path; start it with "/"`, yamlfile.Quote(file))
	}
	decides := func(r *rule) bool { return r.inForce(now) && (write || !r.writeOnly) }
	var first *rule
	for folder, below := path.Clean(file), ""; folder != below; folder, below = path.Dir(folder), folder {
		if i := slices.IndexFunc(p.fs[folder], decides); i >= 0 && (first == nil || p.fs[folder][i].order < first.order) {
			first = p.fs[folder][i]
		}
	}
	if first == nil {
		return unmatched
	}
	return first.Decision
}
