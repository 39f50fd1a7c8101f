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

	"holdco/policy"
)

const (
	// answerTTL is how long the host reuses an answer, and the TTL that the guest is given.
	answerTTL       = 10 * time.Second
	maxAnswers      = 32
	maxNamesPerAddr = 16
)

// resolver holds what one sandbox has resolved. Sandboxes share none, so one can't learn from an
// answer's speed what another has looked up.
type resolver struct {
	upstream func(context.Context, string) ([]netip.Addr, error)

	mu         sync.Mutex
	answers    recent[string, answer]
	givenNames recent[netip.Addr, []string] // the names for which the guest got an address, newest first
}

type answer struct {
	addrs []netip.Addr
	at    time.Time
}

func newResolver(upstream func(context.Context, string) ([]netip.Addr, error)) *resolver {
	return &resolver{
		upstream: upstream,
		answers:  recent[string, answer]{size: maxRemembered}, givenNames: recent[netip.Addr, []string]{size: maxRemembered},
	}
}

// resolve returns at least one address or an error. The caller has checked that name may be looked up.
func (t *resolver) resolve(ctx context.Context, name string) ([]netip.Addr, error) {
	t.mu.Lock()
	a, _ := t.answers.get(name)
	t.mu.Unlock()
	if time.Since(a.at) < answerTTL {
		return a.addrs, nil
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	found, err := t.upstream(ctx, name)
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
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answers.put(name, a)
	return a.addrs, nil
}

func (t *resolver) remember(name string, addr netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, _ := t.givenNames.get(addr)
	names := []string{name}
	for _, other := range before {
		if other != name && len(names) < maxNamesPerAddr {
			names = append(names, other)
		}
	}
	t.givenNames.put(addr, names)
}

func (t *resolver) namesOf(addr netip.Addr) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	names, _ := t.givenNames.get(addr)
	return names
}

// leftToProxy is the answer for a name that the host can't resolve, and that a proxy is asked for.
var leftToProxy = []netip.Addr{{}}

// resolveOnHost asks the host's resolver. Only a model API's name, which no guest chose, may be short for another.
func (l *Link) resolveOnHost(ctx context.Context, name string) ([]netip.Addr, error) {
	c, short := l.guard.config, !strings.Contains(name, ".")
	isModel := slices.Contains(l.rules.Load().modelNames, name)
	if isModel && short {
		return c.Search(ctx, name)
	}
	// Names of these kinds could only lead to the inside of the proxy's network.
	inner := short || slices.Contains([]string{".internal", ".local", ".localdomain", ".lan", ".arpa", ".svc"}, path.Ext(name))
	byProxy := c.ProxyByName && !inner
	if byProxy { // A host with no public DNS may get no answer at all, and the guest won't wait long.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, proxiedResolveTimeout)
		defer cancel()
	}
	addrs, err := c.Resolve(ctx, name)
	if isModel && notFound(err) {
		addrs, err = c.Search(ctx, name)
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

// systemResolve ends the name with a dot, or the host's search list could make it another name.
func systemResolve(ctx context.Context, name string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name+".")
}

func notFound(err error) bool {
	e, ok := errors.AsType[*net.DNSError](err)
	return ok && e.IsNotFound
}

// ownAddresses knows the host's addresses, which may be public and may change.
type ownAddresses struct {
	list func() ([]net.Addr, error)

	mu    sync.Mutex
	addrs map[netip.Addr]bool // canonical; nil until they have been read
	at    time.Time
}

// has counts every address as the host's own until it has been able to list them.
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
