//go:build full

package bench

import (
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/wire"
)

var _ = row("relay", func(t *testing.T) {
	p := newDataPath(t)
	for _, way := range []string{"up", "down"} {
		all := p.relayed(9, traffic{Kind: way, Count: 1, Time: time.Second / 2}, sent.gigabits)
		report("One stream, "+way, "Gbit/s", all[0], all[1], atLeast(0.6))
	}
})

var _ = row("connections", func(t *testing.T) {
	// With two records each, these are within a sandbox's burst.
	all := newDataPath(t).relayed(9, traffic{Kind: "connections", Count: 9000, Time: 2 * time.Second}, sent.perSecond)
	report("Connections from 8 clients, each with a request and a reply", "a second", all[0], all[1], atLeast(0.35))
})

// relayed sends the same traffic through netguard, which passes it untouched, and straight to the origin.
func (p *dataPath) relayed(rounds int, c traffic, rate func(sent) float64) []series {
	c.To = originAddress + ":80"
	return interleave(rounds,
		side{"through netguard", func() float64 {
			box := p.sandbox("a", &wire.Wiring{Rules: []*api.Rule{{Action: "allow", Net: originName}}})
			s := p.send(box.network, c)
			box.remove("transfer", min(c.Count, s.Count))
			return rate(s)
		}},
		side{"direct", func() float64 { return rate(p.send(p.plain, c)) }})
}
