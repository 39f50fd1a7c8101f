package agent

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	starts  *prometheus.HistogramVec
	tunnels *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer, a *Agent) *metrics {
	with := promauto.With(registry)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "holdco_agent_lease", Help: "1 while the host has its lease."}, func() float64 {
		if a.lease.held() {
			return 1
		}
		return 0
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "holdco_agent_sandboxes", Help: "Sandboxes assigned to this host."}, func() float64 {
		return float64(len(a.allSandboxes()))
	})
	m := &metrics{
		starts: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "holdco_sandbox_start_seconds", Help: "Time from asking a driver for a sandbox to its init's answer.",
			Buckets: prometheus.ExponentialBuckets(0.01, 2, 14),
		}, []string{"driver"}),
		tunnels: with.NewCounterVec(prometheus.CounterOpts{
			Name: "holdco_tunnel_bytes_total", Help: "Bytes carried by the tunnels that have ended.",
		}, []string{"direction"}),
	}
	m.tunnelled(0, 0)
	return m
}

func (m *metrics) tunnelled(sent, received int64) {
	m.tunnels.WithLabelValues("sent").Add(float64(sent))
	m.tunnels.WithLabelValues("received").Add(float64(received))
}
