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

// destination is where the host will take a connection, which is not always where the guest sent it.
type destination struct {
	host   string // a canonical name or address
	port   int
	routed bool
	// targets must all be allowed. Their addresses are the only ones that may be dialled.
	targets []policy.Target
	// resolved says that a rule allows host by its name, and that the host chose the addresses.
	resolved bool
}

// connect decides on a connection to dest. perRequest says that it is allowed only if each of
// its requests is judged.
func (r *ruleset) connect(dest destination, now time.Time) (d policy.Decision, perRequest bool) {
	perRequest = r.isModel(dest)
	d = r.decide(dest, func(t policy.Target) policy.Decision {
		d, narrowed := r.policy.Connect(t, now)
		perRequest = perRequest || narrowed
		return d
	})
	return d, perRequest
}

// decide returns the first refusal among dest's targets, or else the decision on the first.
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

func (r *ruleset) isModel(dest destination) bool { return covers(r.models, dest.host, dest.port) }

// isService tells the address of a routed service from one that was invented for another name.
func (l *Link) isService(addr netip.Addr) bool {
	return guestnet.Services.Contains(addr) && (l.rules.Load().serviceNames[addr] != "" || len(l.resolver.namesOf(addr)) == 0)
}

// findDestination finds the destination of a connection that was sent to an address, and that claims to be for
// a host, or makes no claim. The error is that of resolving a name which is allowed.
func (l *Link) findDestination(ctx context.Context, to netip.AddrPort, claim string) (dest destination, d policy.Decision, err error) {
	r, port := l.rules.Load(), int(to.Port())
	if l.isService(to.Addr()) {
		dest = destination{host: cmp.Or(r.serviceNames[to.Addr()], to.Addr().String()), port: port, routed: true}
		dest.targets = []policy.Target{{Name: dest.host, Port: port}}
		d, _ = r.connect(dest, l.guard.config.Now())
		return dest, d, nil
	}
	bare := l.guard.target("", to.Addr(), port)
	if guestnet.Services.Contains(to.Addr()) { // It was invented for a name, and is no address to dial.
		if bare.Addr = (netip.Addr{}); isAddress(claim) {
			claim = ""
		}
	} else if d, closed := r.policy.Closed(bare); closed {
		return destination{host: cmp.Or(claim, to.Addr().String()), port: port}, d, nil
	}
	names := []string{claim}
	if claim == "" {
		names = l.resolver.namesOf(to.Addr())
	}
	if len(names) == 0 || isAddress(claim) {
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

// destinationByName never pairs a rule for a name with the address that the guest chose, which is bare.
// Either the host resolves the name, or that address is allowed by itself.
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

// modelServerAt returns the model server that dest is another spelling of. If that server needs no key, nothing
// else keeps a guest from using it unmetered. One that has a key may share a public address with other sites.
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
