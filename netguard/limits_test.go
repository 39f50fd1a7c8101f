package netguard

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestConnectionsOverTheLimitAreResetAndCounted(t *testing.T) {
	w := newWorld(t, func(w *world) { w.guard.limits.connections = 2 })
	w.serveTCP("example.com:7000", echoBytes)
	w.rules("allow example.com:7000")
	first, second := w.connect("example.com:7000"), w.connect("example.com:7000")
	if !echoes(first, "one") || !echoes(second, "two") {
		t.Fatal("a connection within the limit failed")
	}
	w.expectReset(w.connect("example.com:7000"))
	w.recorded("dropped", "limit=connections", "count=1")
	if n := testutil.ToFloat64(w.guard.metrics.dropped.WithLabelValues("connections")); n != 1 || !echoes(first, "still") {
		t.Errorf("the metric is %v, or an open connection suffered", n)
	}
}

func TestRequestsOverTheLimitAreToldToWait(t *testing.T) {
	w := newWorld(t, func(w *world) { w.guard.limits.requests = 1 })
	w.site("api.com", endless(nil))
	w.rules("allow api.com GET")
	c := w.client(true)
	w.download(c, "https://api.com/")
	w.expect(fetch(c, request("GET https://api.com/", "")), "429")
	w.recorded("dropped", "limit=requests", "count=1")
}

func TestLookupsOverTheLimitAreCounted(t *testing.T) {
	w := newWorld(t, func(w *world) { w.guard.limits.lookupRate = pace{0, 1} })
	w.rules("allow *")
	w.query("first.com", dns.TypeA)
	conn := &dns.Conn{Conn: must(net.Dial("udp", w.resolver.String()))}
	defer conn.Close()
	_ = conn.WriteMsg(new(dns.Msg).SetQuestion("second.com.", dns.TypeA))
	w.recorded("dropped", "limit=lookups", "count=1")
	w.expect(fmt.Sprint(seen(w, &w.lookups)), "[first.com]")
}

func TestAFloodOfOneKindOfRecordHidesNoOther(t *testing.T) {
	w := newWorld(t, func(w *world) { w.guard.limits.recordRate, w.guard.limits.packetRate = pace{0, 3}, pace{0, 3} })
	w.point("example.com", "203.0.113.9")
	w.rules("allow example.com")
	for range 10 {
		w.query("example.com", dns.TypeA)
		w.link.Rejected("udp", netip.MustParseAddrPort("203.0.113.9:443"))
	}
	w.link.Missed(100)
	w.query("forbidden.com", dns.TypeA)
	w.link.Close()
	w.recorded("dns", "host=forbidden.com", "action=deny")
	dropped := map[any]int64{}
	for _, d := range w.found("dropped") {
		dropped[d["limit"]] += d["count"].(int64)
	}
	w.expect(fmt.Sprint(dropped), "map[packets:107 records:7]")
}
