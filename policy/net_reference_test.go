package policy_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/policy"
)

// Random rules and requests are drawn from these lists. They are short so that matches are common, and they include near misses.
var (
	twinNames   = []string{"a.com", "b.a.com", "c.b.a.com", "ba.com", "a.com.org", "org"}
	twinAddrs   = []string{"203.0.113.1", "203.0.113.200", "198.51.100.1", "10.0.0.1", "10.1.0.1", "2001:db8::1"}
	twinHosts   = slices.Concat(twinNames, twinAddrs[:5], strings.Fields("* * *.com *.a.com *.b.a.com *.org 203.0.113.0/24 203.0.113.128/25 10.0.0.0/8 0.0.0.0/0 2001:db8::/32"))
	twinRanges  = []string{"", "", ":*", ":443", ":22", ":80-443", ":443-445", ":444-445", ":1-79"}
	twinPorts   = []int{1, 22, 23, 79, 80, 81, 443, 444, 445, 446, 65535}
	twinMethods = []string{"GET", "POST", "DELETE"}
	twinGlobs   = []string{"/a", "/a/*", "/a/**", "/*/b", "/**/b", "/a/**/c", "/a*", "/**"}
	twinPaths   = []string{"/", "/a", "/a/", "/ab", "/b", "/a/b", "/a/c", "/c/b", "/a/b/c", "/a/x/y/c"}
	twinListed  = netip.MustParsePrefix("10.1.0.0/16")
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

// twin is a slow and simple reference implementation of net rules, against which the tests compare policy.Policy. It parses every
// rule's text again for each decision.
type twin struct {
	layers []policy.Layer
	ask    bool
}

func randomTwin(r *rand.Rand) twin {
	tw := twin{ask: r.IntN(2) == 0}
	for l := range 1 + r.IntN(4) {
		layer := policy.Layer{Name: fmt.Sprint("layer", l)}
		for i := range r.IntN(7) {
			rule := &api.Rule{Id: fmt.Sprint(l, ".", i), Action: pick(r, []string{"allow", "allow", "deny", "ask"}), Net: pick(r, twinHosts) + pick(r, twinRanges)}
			for range r.IntN(5) - 2 {
				rule.Methods = append(rule.Methods, pick(r, twinMethods))
			}
			for range r.IntN(5) - 2 {
				rule.Paths = append(rule.Paths, pick(r, twinGlobs))
			}
			if r.IntN(4) == 0 {
				rule.ExpiresAt = timestamppb.New(epoch.Add(time.Duration(r.IntN(3)-1) * time.Second))
			}
			layer.Rules = append(layer.Rules, rule)
		}
		tw.layers = append(tw.layers, layer)
	}
	return tw
}

func (tw twin) decide(t policy.Target, method, urlPath string) (action, rule, layer string) {
	inside := t.Addr.IsPrivate()
	if inside && !twinListed.Contains(t.Addr) {
		return "deny", "private-address", "builtin"
	}
	for _, l := range tw.layers {
		for _, r := range l.Rules {
			host, ports := r.Net, ""
			if i := strings.LastIndex(r.Net, ":"); i >= 0 && !strings.Contains(r.Net[i:], "/") {
				host, ports = r.Net[:i], r.Net[i+1:]
			}
			switch {
			case r.ExpiresAt != nil && !r.ExpiresAt.AsTime().After(epoch):
			case !hostFits(host, t) || !portFits(ports, t.Port):
			case inside && r.Action == "allow" && !strings.HasPrefix(host, "10."):
			case r.Methods != nil && !slices.Contains(r.Methods, method):
			case r.Paths != nil && !slices.ContainsFunc(r.Paths, func(g string) bool { return globFits(strings.Split(g, "/"), strings.Split(urlPath, "/")) }):
			default:
				return r.Action, r.Id, l.Name
			}
		}
	}
	if tw.ask {
		return "ask", "", "default"
	}
	return "deny", "", "default"
}

func hostFits(pattern string, t policy.Target) bool {
	if prefix, err := netip.ParsePrefix(pattern); err == nil {
		return prefix.Contains(t.Addr)
	}
	return pattern == "*" || pattern == t.Name || pattern == t.Addr.String() || pattern[0] == '*' && strings.HasSuffix(t.Name, pattern[1:])
}

func portFits(ports string, port int) bool {
	if low, high, ok := strings.Cut(ports, "-"); ok {
		return must(strconv.Atoi(low)) <= port && port <= must(strconv.Atoi(high))
	}
	return ports == "*" || ports == strconv.Itoa(port) || ports == "" && (port == 80 || port == 443)
}

func globFits(glob, segments []string) bool {
	switch {
	case len(glob) == 0:
		return len(segments) == 0
	case glob[0] == "**":
		return globFits(glob[1:], segments) || len(segments) > 0 && globFits(glob, segments[1:])
	}
	return len(segments) > 0 && must(path.Match(glob[0], segments[0])) && globFits(glob[1:], segments[1:])
}

// eachTwin calls check with many random policies, each both as a twin and compiled. A failure prints the seed of its policy.
func eachTwin(t *testing.T, check func(*rand.Rand, twin, *policy.Policy) string) {
	t.Parallel()
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		tw := randomTwin(r)
		p := must(policy.Compile(tw.layers, policy.Options{Ask: tw.ask})).WithPrivate([]netip.Prefix{twinListed})
		for range 10 {
			if fault := check(r, tw, p); fault != "" {
				t.Fatalf("seed %d: %s\nin %v", seed, fault, tw.layers)
			}
		}
	}
}

func randomTarget(r *rand.Rand) policy.Target {
	t := policy.Target{Name: pick(r, twinNames), Addr: netip.MustParseAddr(pick(r, twinAddrs)), Port: pick(r, twinPorts)}
	switch r.IntN(3) {
	case 0:
		t.Name = ""
	case 1:
		t.Addr = netip.Addr{}
	}
	return t
}

func TestTheIndexDecidesAsItsTwinDoes(t *testing.T) {
	eachTwin(t, func(r *rand.Rand, tw twin, p *policy.Policy) string {
		for range 10 {
			to, method, urlPath := randomTarget(r), pick(r, twinMethods), pick(r, twinPaths)
			action, rule, layer := tw.decide(to, method, urlPath)
			if d := p.Request(to, method, urlPath, epoch); d.Action != action || d.Rule != rule || d.Layer != layer {
				return fmt.Sprintf("%s %v %s got %+v, want %s by %q of %s", method, to, urlPath, d, action, rule, layer)
			}
		}
		return ""
	})
}

// If Connect lets a connection be relayed without inspection, the reference implementation (twin) must allow every request on
// it. If Connect refuses the connection, twin must allow no request.
func TestAConnectionIsJudgedAsItsRequestsWouldBe(t *testing.T) {
	eachTwin(t, func(r *rand.Rand, tw twin, p *policy.Policy) string {
		to := randomTarget(r)
		d, perRequest := p.Connect(to, epoch)
		for _, method := range twinMethods {
			for _, urlPath := range twinPaths {
				if action, _, _ := tw.decide(to, method, urlPath); !perRequest && (action == "allow") != (d.Action == "allow") {
					return fmt.Sprintf("%v got %+v, but %s %s is %s", to, d, method, urlPath, action)
				}
			}
		}
		return ""
	})
}

func TestANameIsLookedUpOnlyIfSomePortIsOpen(t *testing.T) {
	eachTwin(t, func(r *rand.Rand, _ twin, p *policy.Policy) string {
		name := pick(r, twinNames)
		open := slices.ContainsFunc(twinPorts, func(port int) bool { // one port from each range that the rules treat differently
			d, _ := p.Connect(policy.Target{Name: name, Port: port}, epoch)
			return d.Action == "allow"
		})
		if d := p.Lookup(name, epoch); (d.Action == "allow") != open {
			return fmt.Sprintf("%s got %+v, and a port being open is %v", name, d, open)
		}
		return ""
	})
}
