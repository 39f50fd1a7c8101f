package policy

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"holdco/internal/pattern"
)

// Target is where traffic is going: a name, an address, or a name with the address that will be dialled for it. A rule matches if
// it covers either the name or the address.
type Target struct {
	Name string // as CanonicalHost returns it
	Addr netip.Addr
	Port int
	Own  bool // set if Addr is an address of the host that enforces the policy
}

// Net decides on a request to a name or an address. If method or path is empty, rules that list methods or paths don't match.
func (p *Policy) Net(host string, port int, method, path string, now time.Time) Decision {
	name, addr, err := parseHost(host)
	if err != nil {
		return Refuse("malformed", "%v", err)
	}
	return p.Request(Target{Name: name, Addr: addr, Port: port}, method, path, now)
}

// Request is like Net, but takes a Target. path is escaped, as it is on the wire.
func (p *Policy) Request(t Target, method, path string, now time.Time) Decision {
	rules, fallback := p.candidates(t, now, everyRule)
	return decide(rules, fallback, method, path)
}

// Grant is like Request, for things that stay denied even where their host is allowed, such as a model provider's features. An
// allow rule counts only if it names the exact host, with no wildcard, and lists paths.
func (p *Policy) Grant(t Target, method, path string, now time.Time) Decision {
	rules, fallback := p.candidates(t, now, func(r *rule) bool {
		return r.Action != Allow || len(r.paths) > 0 && (r.host.name != "" && !r.host.wildcard || r.host.prefix.IsSingleIP())
	})
	return decide(rules, fallback, method, path)
}

func everyRule(*rule) bool { return true }

func decide(rules []*rule, fallback Decision, method, path string) Decision {
	var paths [2]string
	if path != "" {
		canonical, err := CanonicalPath(path)
		if err != nil {
			return Refuse("malformed", "%v", err)
		}
		paths = readings(canonical)
	}
	method = strings.ToUpper(method)
	var work pattern.Work
	first := func(reading int) Decision {
		for _, r := range rules {
			switch covered, err := r.covers(method, paths[reading], reading, &work); {
			case err != nil:
				return tooMuchWork(r, "use a shorter path")
			case covered:
				return r.Decision
			}
		}
		if i := slices.IndexFunc(rules, func(r *rule) bool { return r.Action == Allow }); i >= 0 {
			fallback.Reason = "no rule matches; only some methods or paths are open, by the rule: " + rules[i].Rule
		}
		return fallback
	}
	d := first(strict)
	if other := first(lax); other.Action == Deny && d.Action != Deny || other.Action == Ask && d.Action == Allow {
		return other
	}
	return d
}

func (r *rule) covers(method, path string, reading int, work *pattern.Work) (bool, error) {
	if len(r.methods) > 0 && !slices.Contains(r.methods, method) {
		return false, nil
	}
	for _, p := range r.paths {
		if matches, err := p[reading].match(path, work); matches || err != nil {
			return matches, err
		}
	}
	return len(r.paths) == 0, nil
}

// Connect decides on a connection before its requests are known. It allows the connection if the rules allow any request to t.
// perRequest is set if they allow only some methods or paths, so that the caller must check each request with Request.
func (p *Policy) Connect(t Target, now time.Time) (d Decision, perRequest bool) {
	rules, d := p.candidates(t, now, everyRule)
	if n := len(rules); n > 0 && !rules[n-1].narrowed() {
		d, rules = rules[n-1].Decision, rules[:n-1]
	}
	if d.Action == Allow {
		return d, slices.ContainsFunc(rules, func(r *rule) bool { return r.Action != Allow })
	}
	for _, r := range rules {
		if r.Action == Allow {
			return r.Decision, true
		}
		if r.Action == Ask && d.Action == Deny {
			d = r.Decision
		}
	}
	return d, false
}

// maxLookupVisits bounds the work of Lookup. It lets one name have about 1,500 rules for different ranges of ports.
const maxLookupVisits = 5_000_000

// Lookup decides whether a canonical name may be resolved: only if Connect allows it on some port.
func (p *Policy) Lookup(name string, now time.Time) Decision {
	if p == nil {
		return noPolicy
	}
	// The answer can change only at the edges of rules' port ranges, so only those ports are tried. Ports 443 and 80 come first,
	// so that a refusal is about the port that the guest most likely wanted.
	ports := []int{443, 80}
	// visits estimates the cost of trying one port, for maxLookupVisits: 1 for each rule with a range of ports, and for each exception.
	visits := 0
	edges := func(ranges ...portRange) {
		for _, r := range ranges {
			ports = append(ports, r.low, min(r.high+1, maxPort))
		}
	}
	p.net.buckets(name, netip.Addr{}, func(b bucket) {
		for _, entry := range b {
			edges(entry.portRange)
			visits += len(entry.rule.except)
			if entry.singlePort() == 0 {
				visits++
			}
			for _, e := range entry.rule.except {
				edges(e.ports...)
			}
		}
	})
	slices.Sort(ports[2:])
	var refusal Decision
	for i, port := range slices.Compact(ports) {
		if i*visits > maxLookupVisits {
			return Refuse("too-long", "%s has too many rules for ranges of ports to try them all; use fewer", name)
		}
		d, _ := p.Connect(Target{Name: name, Port: port}, now)
		switch {
		case d.Action == Allow:
			return d
		case i == 0, refusal.Layer == DefaultLayer && (port == 80 || d.Action == Ask || !p.ask):
			refusal = d
		}
	}
	return refusal
}

// Closed returns the built-in denial if t is a destination that no rule can allow, such as a private address or localhost.
func (p *Policy) Closed(t Target) (d Decision, closed bool) {
	if p == nil {
		return noPolicy, true
	}
	if what := closedName(t.Name); what != "" {
		return Refuse("private-address", "%s is %s", t.Name, what), true
	}
	addr := CanonicalAddr(t.Addr)
	if what := t.closedKind(); what != "" && !slices.ContainsFunc(p.private, func(r netip.Prefix) bool { return r.Contains(addr) }) {
		return Refuse("private-address", "%s is %s; a rule can open it only if the operator lists its range with --allow-private", addr, what), true
	}
	return Decision{}, false
}

// Public reports whether t's address is outside the closed ranges, so that rules can allow it without the operator listing it.
func (t Target) Public() bool { return t.closedKind() == "" }

func (t Target) closedKind() string {
	if t.Own {
		return "an address of this host"
	}
	return closedAddr(CanonicalAddr(t.Addr))
}

// candidates returns, in order, the rules that could decide a request to t, up to the first rule that covers every request. It
// skips rules for which counts is false. fallback is the decision if no candidate matches.
func (p *Policy) candidates(t Target, now time.Time, counts func(*rule) bool) (rules []*rule, fallback Decision) {
	if d, closed := p.Closed(t); closed {
		return nil, d
	}
	if t.Port < 1 || t.Port > maxPort {
		return nil, Refuse("malformed", "%d is not a port from 1 to 65535", t.Port)
	}
	fallback = Decision{Action: Deny, Layer: DefaultLayer, Reason: "no rule matches"}
	if p.ask {
		fallback.Action = Ask
	}
	// A private range that the operator lists is opened only by a rule for its addresses, or for the exact name of a known server
	// (WithPrivate). Otherwise "*", or any name whose owner points it at that range, would lead into the private network.
	t.Addr = CanonicalAddr(t.Addr)
	what := t.closedKind()
	if what != "" {
		fallback.Reason = t.Addr.String() + " is " + what + ", and no rule allows it by its address or range"
	}
	isServer := slices.ContainsFunc(p.servers, func(s Target) bool { return s.Name == t.Name && (s.Port == 0 || s.Port == t.Port) })
	for _, r := range p.net.find(t) {
		opensInside := r.host.prefix.Bits() > 0 || isServer && r.host.name == t.Name && !r.host.wildcard
		if !r.inForce(now) || !counts(r) || r.hasException(t) || what != "" && r.Action == Allow && !opensInside {
			continue
		}
		// A denial that names no port covers only ports 80 and 443. But an operator who denies a host, or some of its paths,
		// doesn't mean for a grant to open it on another port, so such denials are applied to the grant too.
		if r.grant {
			denials := p.portlessDenials(r, t, now)
			if whole := slices.IndexFunc(denials, func(d *rule) bool { return !d.narrowed() }); whole >= 0 {
				fallback = denials[whole].Decision
				continue
			}
			rules = append(rules, slices.DeleteFunc(denials, func(d *rule) bool { return !counts(d) || slices.Contains(rules, d) })...)
		}
		rules = append(rules, r)
		if !r.narrowed() {
			break
		}
	}
	return rules, fallback
}

// portlessDenials returns the denials before grant that name no port, and that would match t if they covered every port.
func (p *Policy) portlessDenials(grant *rule, t Target, now time.Time) (denials []*rule) {
	for _, r := range p.net.find(Target{Name: t.Name, Addr: t.Addr, Port: 443}) {
		if r.order < grant.order && r.isPortlessDenial() && r.inForce(now) && !r.hasException(t) {
			denials = append(denials, r)
		}
	}
	return denials
}
