package netguard

import (
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestConnectionsOverTheLimitAreResetAndCounted(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.limits.connections = 2 })
	w.serveTCP("example.com:7000", echoBytes)
	w.setRules("allow example.com:7000")
	first, second := w.connect("example.com:7000"), w.connect("example.com:7000")
	if !echoes(first, "one") || !echoes(second, "two") {
		t.Fatal("a connection within the limit failed")
	}
	w.expectReset(w.connect("example.com:7000"))
	w.awaitRecord("dropped", "limit=connections", "count=1")
	if n := testutil.ToFloat64(w.guard.metrics.dropped.WithLabelValues("connections")); n != 1 || !echoes(first, "still") {
		t.Errorf("the metric is %v, or an open connection suffered", n)
	}
}

func TestRequestsOverTheLimitAreToldToWait(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.limits.requests = 1 })
	w.site("api.com", endlessStream(nil))
	w.setRules("allow api.com GET")
	c := w.client(true)
	w.download(c, "https://api.com/")
	w.expect(fetch(c, request("GET https://api.com/", "")), "429")
	w.awaitRecord("dropped", "limit=requests", "count=1")
}

func TestAFloodIsSlowedAndRecordedWhole(t *testing.T) {
	const each, bytesPerSecond = 30, 100 << 10
	w := newTestNet(t, func(w *testNet) {
		l := &w.guard.limits
		l.recordRate, l.connectRate, l.lookupRate, l.lookups = rateLimit{bytesPerSecond, 1 << 10}, rateLimit{1000, 1}, rateLimit{1000, 1}, 1
	})
	w.site("api.com", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	w.serveTCP("example.com:7000", echoBytes)
	w.setRules("allow example.com:7000", "allow api.com GET")
	began, client := time.Now(), w.client(true)
	for i := range each {
		w.query(fmt.Sprintf("forbidden%d.com", i), dns.TypeA)
		w.expect(fetch(client, request(fmt.Sprintf("GET https://api.com/%d", i), "")), "200")
		if !echoes(w.connect("example.com:7000"), "hello") {
			t.Fatal("a connection failed")
		}
	}
	if took, least := time.Since(began), time.Second*(3*each*recordOverhead-2<<10)/bytesPerSecond; took < least {
		t.Errorf("it took %s, and its records allow no less than %s", took, least)
	}
	w.link.Close()
	got := []int{len(w.findRecords("dns", "action=deny")), len(w.findRecords("http")), len(w.findRecords("net", "port=7000")), len(w.findRecords("dropped"))}
	w.expect(fmt.Sprint(got), fmt.Sprint([]int{each, each, each, 0}))
}

func TestAFloodOfPacketsIsCountedByDestination(t *testing.T) {
	w := newTestNet(t, func(w *testNet) { w.guard.limits.packetRate = rateLimit{0, 3} })
	for range 10 {
		w.link.Rejected("udp", netip.MustParseAddrPort("203.0.113.9:443"))
	}
	w.link.Rejected("udp", netip.MustParseAddrPort("203.0.113.10:123"))
	w.link.Missed(100)
	w.link.Close()
	counts := map[string]int64{}
	for _, d := range w.findRecords("dropped", "limit=packets") {
		counts["all"] += int64(d["count"].(float64))
		for to, count := range d["to"].(detail) {
			counts[to] += int64(count.(float64))
		}
	}
	w.expect(fmt.Sprint(counts), "map[all:108 udp 203.0.113.10:123:1 udp 203.0.113.9:443:7]")
}
