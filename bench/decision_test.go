//go:build full

package bench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"holdco/api"
	"holdco/policy"
)

// decisionCase is a request's target, with the action that the policy must return.
type decisionCase struct {
	to     policy.Target
	action string
}

// This benchmark compares the time for a decision among 10,000 rules with the time among 10. Both policies get 50,000 varied
// requests, because repeating a few would touch only a small part of the large policy, which would stay in the CPU's cache.
var _ = row("decision", func(t *testing.T) {
	among := func(rules int) side {
		p, questions := mixedPolicy(t, rules, 50_000)
		return side{fmt.Sprint("among ", rules, " rules"), func() float64 {
			began, asked := time.Now(), 0
			for ; time.Since(began) < time.Second/2; asked += len(questions) {
				for _, q := range questions {
					if d := p.Request(q.to, "GET", "/v1/items/7", began); d.Action != q.action {
						t.Fatalf("%v got %+v, want %s", q.to, d, q.action)
					}
				}
			}
			return float64(time.Since(began).Nanoseconds()) / float64(asked)
		}}
	}
	all := interleave(9, among(10_000), among(10))
	report("A decision on a request", "ns", all[0], all[1], atMost(3))
})

// mixedPolicy returns a policy with the given number of rules, and requests to put to it, half of which match no rule. Of every ten
// rules, four match a host name, two a wildcard, one a name with methods and paths, one a name with a range of ports, one an IP
// address, and one an address range from /16 to /30.
func mixedPolicy(t *testing.T, rules, asked int) (*policy.Policy, []decisionCase) {
	random := rand.New(rand.NewPCG(1, 2))
	domain := func(i int) string { return fmt.Sprintf("service-%d.%s", i, []string{"com", "org", "co.uk"}[i%3]) }
	address := func(first byte, i int) netip.Addr {
		return netip.AddrFrom4([4]byte{first + byte(i>>8), byte(i), 77, 9})
	}
	var layer policy.Layer
	for i := range rules {
		r := &api.Rule{Action: "allow", Net: "api." + domain(i)}
		switch i % 10 {
		case 0:
			r.Action = "deny"
		case 4, 5:
			r.Net = "*." + domain(i)
		case 6:
			r.Methods, r.Paths = []string{"GET", "HEAD"}, []string{"/docs/**", "/v1/items/*"}
		case 7:
			r.Net += ":400-500"
		case 8:
			r.Net = address(11, i).String()
		case 9:
			r.Net = netip.PrefixFrom(address(11, i), 16+random.IntN(15)).Masked().String()
		}
		layer.Rules = append(layer.Rules, r)
	}
	p, err := policy.Compile([]policy.Layer{layer}, policy.Options{})
	check(t, err)
	questions := make([]decisionCase, asked)
	for n := range questions {
		i := random.IntN(rules)
		q := decisionCase{policy.Target{Name: "api." + domain(i), Addr: address(11, i), Port: 443}, layer.Rules[i].GetAction()}
		if random.IntN(2) == 0 {
			q = decisionCase{policy.Target{Name: "cdn.eu." + domain(rules+n), Addr: address(60, i), Port: 443}, "deny"}
		}
		questions[n] = q
	}
	return p, questions
}
