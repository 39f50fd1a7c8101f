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
	wiring := &wire.Wiring{Rules: []*api.Rule{{Action: "allow", Net: originName}}}
	compare := func(c traffic, rate func(sent) float64, events int64) []series {
		c.To = originAddress + ":80"
		return interleave(7,
			side{"through netguard", func() float64 {
				box := p.sandbox("a", wiring)
				s := p.send(box.network, c)
				box.remove("transfer", min(events, s.Count))
				return rate(s)
			}},
			side{"direct", func() float64 { return rate(p.send(p.plain, c)) }})
	}
	for _, way := range []string{"up", "down"} {
		all := compare(traffic{Kind: way, Time: time.Second}, sent.gigabits, 1)
		report("One stream, "+way, "Gbit/s", all[0], all[1], atLeast(0.6))
	}
	const count = 9000 // with two records each, within a sandbox's burst
	all := compare(traffic{Kind: "connections", Count: count, Time: 2 * time.Second}, sent.perSecond, count)
	report("Connections from 8 clients", "a second", all[0], all[1], atLeast(0.35))
})
