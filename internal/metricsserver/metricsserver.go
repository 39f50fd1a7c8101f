// Package metricsserver serves a node's metrics and health check. It runs on servers and hosts. It is separate from package node,
// which API clients import, so that they don't link Prometheus.
package metricsserver

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// New returns a mux that serves /metrics and /healthz, and the registry that /metrics reads. checkHealth returns nil if the node
// is healthy, and otherwise the reason.
func New(checkHealth func() error) (*http.ServeMux, *prometheus.Registry) {
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("holdco_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := checkHealth(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux, registry
}
