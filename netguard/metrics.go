package netguard

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// metrics are shared by all of a host's links. No label has a value that a guest can choose.
type metrics struct {
	decisions, dropped, bytes, tokens *prometheus.CounterVec
	connections                       prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "holdco_netguard_" + name, Help: help}, labels)
	}
	m := &metrics{
		decisions: counter("decisions_total", "Decisions on lookups, connections and requests.", "kind", "action"),
		dropped:   counter("dropped_total", "Work and records turned away by a sandbox's limits.", "limit"),
		bytes:     counter("bytes_total", "Bytes that guests sent and received, on connections that have ended.", "direction"),
		tokens:    counter("tokens_total", "Model tokens, by class and by whether they are estimates.", "class", "estimated"),
		connections: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "holdco_netguard_connections", Help: "Open connections from guests.",
		}),
	}
	m.dropped.WithLabelValues("connections") // so that the metric is there before anything is dropped
	if registry == nil {
		return m, nil
	}
	var err error
	for _, c := range []prometheus.Collector{m.decisions, m.dropped, m.bytes, m.tokens, m.connections} {
		err = errors.Join(err, registry.Register(c))
	}
	return m, err
}
