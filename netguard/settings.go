package netguard

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"holdco/internal/guestnet"
	"holdco/policy"
)

// Settings say what one sandbox may do. The zero value denies everything.
type Settings struct {
	Policy  *policy.Policy
	Secrets []Secret
	Routes  []Route
	// Models lists the hosts, as HOST or HOST:PORT, whose requests are metered as model requests. Reaching one still needs a rule.
	Models []string
	// OwnModel, if set, restricts the sandbox to one model. Its host must be among Models.
	OwnModel *OwnModel
	// Monitored holds each model reply until Hooks.Monitor has seen it.
	Monitored bool
	// HowToAsk tells the guest how to get access. It is appended to each refusal that a new rule could overturn.
	HowToAsk string
}

// Secret is a value that the guest knows only by its placeholder.
type Secret struct {
	Name, Placeholder string
	Value             string `json:"-"`
	// Hosts lists the hosts to which the value may be sent, each as HOST, HOST:PORT or *.NAME.
	Hosts []string
}

// Format prints only the secret's name, whatever the verb, so that the value can't be logged by accident.
func (s Secret) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "secret %s", s.Name) }

// Route is a service in another sandbox, reached through Hooks.Route by a name under .internal. Rules apply to that name as to
// any host.
type Route struct {
	Name string
	Port int
}

// ruleset is Settings parsed and in canonical form. It is immutable; Link.Update replaces it.
type ruleset struct {
	policy    *policy.Policy
	secrets   []boundSecret
	models    []endpoint
	own       *ownModel // nil for a sandbox that may run any model
	monitored bool
	// modelNames holds the host names in Settings.Models, without wildcards and addresses.
	modelNames   []string
	routes       map[Route]bool
	services     map[string]netip.Addr
	serviceNames map[netip.Addr]string // the inverse of services
	howToAsk     string
}

func newRuleset(s Settings, private []netip.Prefix, log *slog.Logger) *ruleset {
	r := &ruleset{
		models: parseEndpoints(s.Models, log), own: newOwnModel(s.OwnModel, log), monitored: s.Monitored,
		routes: map[Route]bool{}, services: map[string]netip.Addr{}, serviceNames: map[netip.Addr]string{},
		howToAsk: cmp.Or(s.HowToAsk, "To get access, ask the operator for a rule that allows it."),
	}
	var servers []policy.Target
	for _, model := range r.models {
		if !model.wildcard && !isAddress(model.host) {
			r.modelNames, servers = append(r.modelNames, model.host), append(servers, policy.Target{Name: model.host, Port: model.port})
		}
	}
	r.policy = s.Policy.WithPrivate(private, servers...)
	for _, secret := range s.Secrets {
		if secret.Placeholder != "" {
			// A value that was read from a terminal or a file ends in a newline, which is not valid in a header.
			secret.Value = strings.TrimSpace(secret.Value)
			r.secrets = append(r.secrets, boundSecret{secret, parseEndpoints(secret.Hosts, log)})
		}
	}
	if r.own != nil {
		r.models = append(r.models, r.otherModels(log)...)
	}
	// The longest placeholders come first, because one placeholder may be a prefix of another.
	slices.SortStableFunc(r.secrets, func(a, b boundSecret) int { return len(b.Placeholder) - len(a.Placeholder) })
	for _, route := range slices.SortedFunc(slices.Values(s.Routes), func(a, b Route) int { return cmp.Compare(a.Name, b.Name) }) {
		name, err := policy.CanonicalHost(route.Name)
		if addr := r.virtualAddress(name); err == nil && addr.IsValid() {
			r.serviceNames[addr], r.services[name] = name, addr
			r.routes[Route{name, route.Port}] = true
		} else {
			log.Warn("leaving out a route", "name", route.Name, "error", err)
		}
	}
	return r
}

// virtualAddress returns an address for name that no other routed service has, or the zero Addr if none is left. It is derived
// from a hash of the name, so that a guest's cached DNS answers stay valid when the agent restarts.
func (r *ruleset) virtualAddress(name string) netip.Addr {
	size := uint32(1)<<(32-guestnet.Services.Bits()) - 2
	hash := crc32.ChecksumIEEE([]byte(name)) % size
	for i := range size {
		b, n := guestnet.Services.Addr().As4(), (hash+i)%size+1
		addr := netip.AddrFrom4([4]byte{b[0], b[1], b[2] | byte(n>>8), byte(n)})
		if holder, taken := r.serviceNames[addr]; !taken || holder == name {
			return addr
		}
	}
	return netip.Addr{}
}

// endpoint matches a host, or with wildcard every name below that host. A port of 0 matches any port.
type endpoint struct {
	host     string
	wildcard bool
	port     int
}

func parseEndpoints(list []string, log *slog.Logger) (endpoints []endpoint) {
	for _, text := range list {
		e, err := parseEndpoint(text)
		if err != nil {
			log.Warn("leaving out a host", "error", err)
			continue
		}
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func parseEndpoint(text string) (e endpoint, err error) {
	text, e.wildcard = strings.CutPrefix(text, "*.")
	e.host, e.port, err = splitHost(text)
	return e, err
}

// splitHost reads HOST or HOST:PORT, and returns the canonical host and the port or 0.
func splitHost(text string) (host string, port int, err error) {
	if h, p, err := net.SplitHostPort(text); err == nil {
		n, err := strconv.ParseUint(p, 10, 16)
		if err != nil || n == 0 {
			return "", 0, fmt.Errorf("%.80q has no valid port", text)
		}
		text, port = h, int(n)
	}
	host, err = policy.CanonicalHost(text)
	return host, port, err
}

func covers(endpoints []endpoint, host string, port int) bool {
	return slices.ContainsFunc(endpoints, func(e endpoint) bool {
		return (e.port == 0 || e.port == port) && (!e.wildcard && host == e.host || e.wildcard && strings.HasSuffix(host, "."+e.host))
	})
}
