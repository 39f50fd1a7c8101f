// Package metricsserver serves a node's metrics and its health. It is apart from package node, which clients link, so that
// they never link Prometheus.
package metricsserver

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// New returns a mux that serves /metrics and /healthz, and the registry behind the first.
// sick says why the node is not healthy, or returns nil.
func New(sick func() error) (*http.ServeMux, *prometheus.Registry) {
	registry := prometheus.NewRegistry()
	prometheus.WrapRegistererWithPrefix("holdco_", registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := sick(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux, registry
}
