//go:build full

package bench

import (
	"net"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/pipe"
	"holdco/internal/wire"
)

var _ = row("relay", func(t *testing.T) {
	p := newDataPath(t)
	for _, way := range []string{"up", "down"} {
		all := p.relayed(9, traffic{Kind: way, Count: 1, Time: time.Second / 2}, trafficResult.gigabits)
		report("One stream, "+way, "Gbit/s", all[0], all[1], atLeast(0.6))
	}
})

var _ = row("connections", func(t *testing.T) {
	p := newDataPath(t)
	// Each connection causes two events, and Count is low enough that the sandbox's rate limit drops none of them.
	round := traffic{Kind: "connections", Count: 9000, Time: 2 * time.Second}
	viaBare := round
	viaBare.To = bareRelay(t)
	all := p.relayed(7, round, trafficResult.perSecond, side{"bare Go relay", func() float64 { return p.send(p.plain, viaBare).perSecond() }})
	report("Connections from 8 clients, each with a request and a reply", "a second", all[0], all[1], atLeast(0.35))
	report("The same with no capture, policy or record", "a second", all[2], all[1], target{})
})

// bareRelay starts a plain TCP relay to the origin, and returns its address.
func bareRelay(t *testing.T) string {
	listener, err := net.Listen("tcp", plainGateway+":0")
	check(t, err)
	go acceptAll(listener, func(client net.Conn) {
		defer client.Close()
		if origin, err := net.Dial("tcp", originAddress+":80"); err == nil { // the client notices a failure
			pipe.Join(client, origin)
		}
	})
	return listener.Addr().String()
}

// relayed measures the same traffic on two paths: from a sandbox through netguard, which relays it without interception, and
// directly. It returns a series for each path, followed by those of any other baselines.
func (p *dataPath) relayed(rounds int, c traffic, rate func(trafficResult) float64, others ...side) []series {
	c.To = originAddress + ":80"
	return interleave(rounds, append([]side{
		{"through netguard", func() float64 {
			box := p.sandbox("a", &wire.Wiring{Rules: []*api.Rule{{Action: "allow", Net: originName}}})
			s := p.send(box.network, c)
			box.remove("transfer", min(c.Count, s.Count))
			return rate(s)
		}},
		{"direct", func() float64 { return rate(p.send(p.plain, c)) }},
	}, others...)...)
}
