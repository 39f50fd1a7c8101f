package netguard

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are shared by all of a host's links. No label has a value that a guest can choose.
type metrics struct {
	decisions, dropped, bytes, tokens *prometheus.CounterVec
	connections                       prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry) // promauto accepts a nil registry.
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: "holdco_netguard_" + name, Help: help}, labels)
	}
	m := &metrics{
		decisions: counter("decisions_total", "Decisions on lookups, connections and requests.", "kind", "action"),
		dropped:   counter("dropped_total", "Work and records turned away by a sandbox's limits.", "limit"),
		bytes:     counter("bytes_total", "Bytes that guests sent and received, on connections that have ended.", "direction"),
		tokens:    counter("tokens_total", "Model tokens, by class and by whether they are estimates.", "class", "estimated"),
		connections: with.NewGauge(prometheus.GaugeOpts{
			Name: "holdco_netguard_connections", Help: "Open connections from guests.",
		}),
	}
	m.dropped.WithLabelValues("connections") // Create the series, so that it shows before anything is dropped.
	return m
}
