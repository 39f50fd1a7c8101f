package netguard

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"holdco/internal/guestnet"
	"holdco/policy"
)

// destination is where the host will connect for a flow, which is not always the address that the guest dialled.
type destination struct {
	host   string // a canonical name or address
	port   int
	routed bool
	// targets are the destination's addresses. The policy must allow all of them, and no other address may be dialled.
	targets []policy.Target
	// resolved is set if a rule allows the name, and netguard resolved that name itself.
	resolved bool
}

// connect decides on a connection to dest. If perRequest is set, the connection must be intercepted and each request checked.
func (r *ruleset) connect(dest destination, now time.Time) (d policy.Decision, perRequest bool) {
	perRequest = r.isModel(dest)
	d = r.decide(dest, func(t policy.Target) policy.Decision {
		d, narrowed := r.policy.Connect(t, now)
		perRequest = perRequest || narrowed
		return d
	})
	return d, perRequest
}

// decide gets a decision about each of dest's addresses from the given function, and allows dest only if all of them are allowed.
// It returns the first refusal, or else the first address's decision. A routed service is refused if the sandbox has no route to it.
func (r *ruleset) decide(dest destination, on func(policy.Target) policy.Decision) policy.Decision {
	if len(dest.targets) == 0 || dest.routed && !r.routes[Route{dest.host, dest.port}] {
		return policy.Refuse("route", "no service at %s, port %d, is routed to this sandbox", dest.host, dest.port)
	}
	first := on(dest.targets[0])
	for _, t := range dest.targets[1:] {
		if d := on(t); first.Action == policy.Allow && d.Action != policy.Allow {
			return d
		}
	}
	return first
}

// isModel reports whether dest is a model API. For a monitored sandbox every known provider is one, since the sandbox might have
// found a key that Holdco didn't give it.
func (r *ruleset) isModel(dest destination) bool {
	return covers(r.models, dest.host, dest.port) || r.monitored && isProvider(dest.host)
}

// isService reports whether a connection to addr is meant for a routed service (a Route). Such services have addresses in
// guestnet.Services, but so do some ordinary names (see answerAddresses), and those are excluded.
func (l *Link) isService(addr netip.Addr) bool {
	return guestnet.Services.Contains(addr) && (l.rules.Load().serviceNames[addr] != "" || len(l.resolver.namesOf(addr)) == 0)
}

// findDestination works out where a connection may go, and decides on it. The guest dialled the address to, and claimedHost is
// the name in its TLS hello or Host header, or "". err is set if the name is allowed but can't be resolved.
func (l *Link) findDestination(ctx context.Context, to netip.AddrPort, claimedHost string) (dest destination, d policy.Decision, err error) {
	r, port := l.rules.Load(), int(to.Port())
	if l.isService(to.Addr()) {
		dest = destination{host: cmp.Or(r.serviceNames[to.Addr()], to.Addr().String()), port: port, routed: true}
		dest.targets = []policy.Target{{Name: dest.host, Port: port}}
		d, _ = r.connect(dest, l.guard.config.Now())
		return dest, d, nil
	}
	bare := l.guard.target("", to.Addr(), port)
	if guestnet.Services.Contains(to.Addr()) { // A virtual address only stands for a name, and can't be dialled.
		bare.Addr = netip.Addr{}
		if isAddress(claimedHost) {
			claimedHost = ""
		}
	} else if d, closed := r.policy.Closed(bare); closed {
		return destination{host: cmp.Or(claimedHost, to.Addr().String()), port: port}, d, nil
	}
	names := []string{claimedHost}
	if claimedHost == "" {
		names = l.resolver.namesOf(to.Addr())
	}
	if len(names) == 0 || isAddress(claimedHost) {
		dest = destination{host: to.Addr().String(), port: port, targets: []policy.Target{bare}}
		d, _ = r.connect(dest, l.guard.config.Now())
	} else {
		dest, d, err = l.destinationByName(ctx, r, names[0], bare)
		for i := 1; i < len(names) && d.Action != policy.Allow; i++ {
			if other, allowed, err := l.destinationByName(ctx, r, names[i], bare); allowed.Action == policy.Allow && err == nil {
				dest, d = other, allowed
			}
		}
	}
	if d.Action == policy.Allow && err == nil {
		if model := l.modelServerAt(ctx, r, dest); model != "" {
			d = policy.Refuse("model-name", "this is the model server %s; reach it by that name, so that its tokens are counted", model)
		}
	}
	return dest, d, err
}

// destinationByName decides on a connection to a named host. The parameter bare holds the address and port that the guest dialled.
// The guest could pair an allowed name with any address. So if the name is allowed, netguard resolves it and dials the result. If it
// is not, the guest's own address is used, but only if a rule allows that address.
func (l *Link) destinationByName(ctx context.Context, r *ruleset, name string, bare policy.Target) (destination, policy.Decision, error) {
	dest, now := destination{host: name, port: bare.Port}, l.guard.config.Now()
	if r.services[name].IsValid() {
		return dest, policy.Refuse("route", "%s is a routed service; use the address that DNS gives for it", name), nil
	}
	d, _ := r.policy.Connect(policy.Target{Name: name, Port: bare.Port}, now)
	if d.Action != policy.Allow {
		if byAddress, _ := r.policy.Connect(bare, now); byAddress.Action == policy.Allow && bare.Addr.IsValid() {
			named := bare
			named.Name = name
			dest.targets = []policy.Target{named, bare}
			d, _ = r.connect(dest, now)
		}
		return dest, d, nil
	}
	addrs, err := l.resolver.resolve(ctx, name)
	if err != nil {
		return dest, d, err
	}
	dest.resolved = true
	for _, addr := range addrs {
		t := l.guard.target(name, addr, bare.Port)
		if verdict, _ := r.policy.Connect(t, now); verdict.Action != policy.Allow {
			d = verdict
		} else if addr == bare.Addr {
			dest.targets = slices.Insert(dest.targets, 0, t)
		} else {
			dest.targets = append(dest.targets, t)
		}
	}
	if len(dest.targets) > 0 {
		d, _ = r.connect(dest, now)
	}
	return dest, d, nil
}

// modelServerAt catches a guest that reaches a model server by another name or by its address, where tokens would not be counted.
// It returns the name of the model server at dest's address, or "". A public server that needs a key is not checked: the guest
// can't get the key that way, and unrelated sites may share the address.
func (l *Link) modelServerAt(ctx context.Context, r *ruleset, dest destination) string {
	if r.isModel(dest) {
		return ""
	}
	public := !slices.ContainsFunc(dest.targets, func(t policy.Target) bool { return !t.Public() })
	for _, model := range r.models {
		hasKey := len(r.secretsFor(destination{host: model.host, port: dest.port})) > 0
		if model.wildcard || model.port != 0 && model.port != dest.port || r.services[model.host].IsValid() || public && hasKey {
			continue
		}
		var addrs []netip.Addr
		if addr, err := netip.ParseAddr(model.host); err == nil {
			addrs = append(addrs, addr)
		} else {
			addrs, _ = l.resolver.resolve(ctx, model.host)
		}
		if slices.ContainsFunc(dest.targets, func(t policy.Target) bool { return t.Addr.IsValid() && slices.Contains(addrs, t.Addr) }) {
			return model.host
		}
	}
	return ""
}
