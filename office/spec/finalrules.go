package spec

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/policy"
)

// This file holds a firm's final_rules, which no grant passes, and finds out which grants a list of rules would deny.

const (
	// maxFinalRules is low since each sandbox of the firm stores its own copy of them.
	maxFinalRules = 1000
	// maxFinalExceptions leaves room in a rule for the exceptions that FinalRules adds.
	maxFinalExceptions = 200
)

func checkFinalRules(firm *api.FirmSpec) error {
	rules := firm.GetFinalRules()
	if len(rules) > maxFinalRules {
		return yamlfile.Fieldf("final_rules", "has more than the limit of %d rules; use wildcards, or deny \"*\" with an `except`", maxFinalRules)
	}
	if fault, ok := errors.AsType[*yamlfile.FieldError](policy.CheckRules(rules)); ok {
		return yamlfile.Fieldf("final_"+fault.Key, "%s", fault.Msg)
	}
	unenforced := lists.Find(Needs(firm), func(need Need) bool { return need.Harness != "" && need.Profile.GetIsolation() == "gvisor" })
	for i, rule := range rules {
		switch key := fmt.Sprintf("final_rules.%d", i); {
		case Word(rule.GetAction()) != policy.Deny:
			// A rule that allowed would also outrank the denials of a security officer and of the cluster's operator.
			return yamlfile.Fieldf(key+".action", "a final rule can only deny; to spare a site, list it under the denial's `except`, and to allow one, use `rules` or `grants`")
		case len(rule.GetExcept()) > maxFinalExceptions:
			return yamlfile.Fieldf(key+".except", "has more than the limit of %d entries; use wildcards", maxFinalExceptions)
		case rule.GetNet() == "" && unenforced.Key != "":
			return yamlfile.Fieldf(key, "%s runs on gVisor, which can't enforce rules on programs or files; use another isolation", unenforced.Key)
		}
	}
	return nil
}

// FinalRules returns a firm's final_rules as they hold in one sandbox. A denial of a host covers all its ports. A denial of "*" spares
// the firm's own services, and the sites in needed, which the sandbox reaches with no grant. No rule covers the model.
// name is the firm's name in its host names.
func FinalRules(firm *api.FirmSpec, name string, model Model, needed []string) (rules []*api.Rule) {
	for _, written := range firm.GetFinalRules() {
		rule := policy.OnEveryPort(proto.CloneOf(policy.Tidy(written)))
		rule.Id, rule.Reason = cmp.Or(rule.Id, policy.Describe(written)), cmp.Or(rule.Reason, "The Board has closed this to the whole firm")
		if host, _ := SplitSite(rule.Net); host == "*" || host == "*.internal" {
			rule.Except = slices.Concat(rule.Except, []string{"*." + name + ".internal:*"}, needed)
		}
		if rule.Net != "" && model.Endpoint != "" {
			rule.Except = append(rule.Except, model.Endpoint)
		}
		if rule.Net != "" || model.Endpoint != "" { // Rules on programs and files are for workers' sandboxes alone.
			rules = append(rules, rule)
		}
	}
	return rules
}

// FinalDenials tells which resources a firm's final_rules close altogether.
type FinalDenials struct {
	firm string
	// all holds the rules that cover every request to a site, and total those of them that have no exceptions.
	all, total *policy.Policy
}

// FinalDenialsOf reads the final_rules of a firm that has passed Check. name is the firm's name in its host names.
func FinalDenialsOf(firm *api.FirmSpec, name string) FinalDenials {
	var all, total []*api.Rule
	written := netRules(firm.GetFinalRules())
	for i, rule := range FinalRules(firm, name, Model{}, nil) {
		if isNarrowed(rule) {
			continue
		}
		all = append(all, rule)
		if len(written[i].GetExcept()) == 0 {
			total = append(total, rule)
		}
	}
	return FinalDenials{name, compile(all), compile(total)}
}

// Covers reports whether a grant of a resource would open nothing.
func (f FinalDenials) Covers(resource string) bool {
	_, site, isSite := CutSite(resource)
	if IsSharedSandbox(resource) {
		site = resource + "." + f.firm + ".internal:80"
	} else if !isSite {
		return false
	}
	rules := f.all
	if host, port := SplitSite(site); strings.ContainsAny(host, "*/") || strings.ContainsAny(port, "*-") {
		rules = f.total // An exception may lie anywhere within a wildcard or a range.
	}
	return !slices.ContainsFunc(samples(site), func(t policy.Target) bool { return decide(rules, t) != policy.Deny })
}

// OverridesDeny reports whether a grant of a site opens something that rules deny, be it only some methods or paths.
func OverridesDeny(site string, rules []*api.Rule) bool {
	var whole []*api.Rule
	targets := samples(site)
	for _, rule := range netRules(rules) {
		if Word(rule.GetAction()) == policy.Deny {
			whole = append(whole, &api.Rule{Action: policy.Deny, Net: rule.GetNet(), Except: rule.GetExcept()})
			targets = append(targets, samples(policy.Tidy(rule).GetNet())...)
		} else if !isNarrowed(rule) {
			whole = append(whole, rule)
		}
	}
	before, grant := compile(whole), compile([]*api.Rule{{Action: policy.Allow, Net: site}})
	// If the grant and a denial meet, they do so at a host of one of them, on a port of one of them.
	own := samples(site)
	for _, t := range targets {
		for _, other := range own {
			for _, both := range []policy.Target{t, {Name: t.Name, Addr: t.Addr, Port: other.Port}, {Name: other.Name, Addr: other.Addr, Port: t.Port}} {
				if decide(grant, both) == policy.Allow && decide(before, both) == policy.Deny {
					return true
				}
			}
		}
	}
	return false
}

func netRules(rules []*api.Rule) []*api.Rule {
	return lists.Filter(rules, func(rule *api.Rule) bool { return rule.GetNet() != "" })
}

func isNarrowed(rule *api.Rule) bool { return len(rule.GetMethods())+len(rule.GetPaths()) > 0 }

// compile makes a policy of rules that have been checked. It treats private addresses as it does any others.
func compile(rules []*api.Rule) *policy.Policy {
	p, _ := policy.Compile([]policy.Layer{{Name: "rules", Rules: rules}}, policy.Options{})
	return p.WithPrivate([]netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)})
}

// decide returns the action of the rule that matches a connection, or "" if none does.
func decide(rules *policy.Policy, t policy.Target) string {
	if d, _ := rules.Connect(t, time.Time{}); d.Layer == "rules" {
		return d.Action
	}
	return ""
}

// samples returns connections that stand for all those that a pattern HOST[:PORT] matches: a name that only a wildcard would match,
// or both ends of a range of addresses, each on both ends of the range of ports.
func samples(site string) (targets []policy.Target) {
	host, port := SplitSite(site)
	hosts := []policy.Target{{Name: strings.Replace(host, "*", "any-name.at-all", 1)}}
	if canonical, err := policy.CanonicalHost(hosts[0].Name); err == nil {
		hosts[0].Name = canonical
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		hosts = []policy.Target{{Addr: addr}}
	} else if prefix, err := netip.ParsePrefix(host); err == nil {
		hosts = []policy.Target{{Addr: prefix.Masked().Addr()}, {Addr: lastAddress(prefix)}}
	}
	for _, t := range hosts {
		for text := range strings.SplitSeq(strings.Replace(cmp.Or(port, "80-443"), "*", "1-65535", 1), "-") {
			t.Port, _ = strconv.Atoi(text) // The pattern has been checked.
			targets = append(targets, t)
		}
	}
	return targets
}

func lastAddress(prefix netip.Prefix) netip.Addr {
	bytes := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(bytes); bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}
