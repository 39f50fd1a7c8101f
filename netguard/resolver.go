package netguard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"holdco/policy"
)

const (
	// answerTTL is how long the host reuses an answer, and the TTL that the guest is given.
	answerTTL       = 10 * time.Second
	maxAnswers      = 32
	maxNamesPerAddr = 16
)

// resolver caches one sandbox's DNS lookups. Sandboxes share no cache, so none can tell from timing what another has looked up.
type resolver struct {
	upstream func(context.Context, string) ([]netip.Addr, error)
	answers  *lru.Cache[string, answer]

	mu         sync.Mutex                       // serializes changes to givenNames
	givenNames *lru.Cache[netip.Addr, []string] // for each address in the guest's DNS answers, its names, newest first
}

type answer struct {
	addrs []netip.Addr
	at    time.Time
}

func newResolver(upstream func(context.Context, string) ([]netip.Addr, error)) *resolver {
	return &resolver{
		upstream: upstream,
		answers:  newCache[string, answer](maxRemembered), givenNames: newCache[netip.Addr, []string](maxRemembered),
	}
}

// resolve returns at least one address or an error. The caller has checked that name may be looked up.
func (r *resolver) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	a, _ := r.answers.Get(name)
	if time.Since(a.at) < answerTTL {
		return a.addrs, nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	found, err := r.upstream(ctx, name)
	if err != nil {
		return nil, err
	}
	a = answer{at: time.Now()}
	for _, addr := range found {
		if addr = addr.Unmap().WithZone(""); len(a.addrs) < maxAnswers && !slices.Contains(a.addrs, addr) {
			a.addrs = append(a.addrs, addr)
		}
	}
	if len(a.addrs) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	r.answers.Add(name, a)
	return a.addrs, nil
}

// remember notes that the guest was given addr for name, so that a connection that names no host can be matched to the name.
func (r *resolver) remember(name string, addr netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, _ := r.givenNames.Get(addr)
	others := slices.DeleteFunc(slices.Clone(before), func(other string) bool { return other == name })
	r.givenNames.Add(addr, append([]string{name}, others[:min(len(others), maxNamesPerAddr-1)]...))
}

func (r *resolver) namesOf(addr netip.Addr) []string {
	names, _ := r.givenNames.Get(addr)
	return names
}

// leftToProxy is a sentinel answer for a name that the host can't resolve. The proxy will be given the name instead.
var leftToProxy = []netip.Addr{{}}

// resolveOnHost asks the host's resolver. The host's DNS search list could turn an allowed name into a different, internal one, so
// it is used only for the names of model APIs, which come from the settings and not from the guest.
func (l *Link) resolveOnHost(ctx context.Context, name string) ([]netip.Addr, error) {
	c, short := l.guard.config, !strings.Contains(name, ".")
	isModel := slices.Contains(l.rules.Load().modelNames, name)
	if isModel && short {
		return l.guard.search(ctx, name)
	}
	// Internal names are never given to the proxy, because they could only lead into the proxy's own network.
	inner := short || slices.Contains([]string{".internal", ".local", ".localdomain", ".lan", ".arpa", ".svc"}, path.Ext(name))
	byProxy := c.ProxyByName && !inner
	if byProxy { // Time out early: a host without public DNS may never get an answer, and the proxy can resolve the name.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, proxiedResolveTimeout)
		defer cancel()
	}
	addrs, err := c.Resolve(ctx, name)
	if isModel && notFound(err) {
		addrs, err = l.guard.search(ctx, name)
	}
	if byProxy && len(addrs) == 0 {
		return leftToProxy, nil
	}
	return addrs, err
}

// systemSearch resolves a name as the host's own programs do, with its search list.
func systemSearch(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

// systemResolve adds a final dot to the name, so that the host's search list can't turn it into another name.
func systemResolve(ctx context.Context, name string) ([]netip.Addr, error) {
	return systemSearch(ctx, name+".")
}

func notFound(err error) bool {
	e, ok := errors.AsType[*net.DNSError](err)
	return ok && e.IsNotFound
}

// ownAddresses caches the host's own IP addresses, which may be public and may change.
type ownAddresses struct {
	list func() ([]net.Addr, error)

	mu    sync.Mutex
	addrs map[netip.Addr]bool // canonical; nil until they have been read
	at    time.Time
}

// has reports whether addr belongs to the host. To fail closed, it returns true for any address until a listing has succeeded.
func (o *ownAddresses) has(addr netip.Addr) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.at) > time.Second {
		if list, err := o.list(); err == nil {
			o.addrs, o.at = map[netip.Addr]bool{}, time.Now()
			for _, a := range list {
				if prefix, err := netip.ParsePrefix(a.String()); err == nil {
					o.addrs[policy.CanonicalAddr(prefix.Addr())] = true
				}
			}
		}
	}
	return o.addrs == nil || o.addrs[policy.CanonicalAddr(addr)]
}

func (g *Guard) target(name string, addr netip.Addr, port int) policy.Target {
	return policy.Target{Name: name, Addr: addr, Port: port, Own: addr.IsValid() && g.own.has(addr)}
}
