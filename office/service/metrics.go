package service

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"holdco/office/internal/officerpc"
)

const scrapeTimeout = 5 * time.Second

var (
	firmsDesc  = prometheus.NewDesc("holdco_firms", "Firms in the cluster: by state until they end, and then by outcome.", []string{"state"}, nil)
	tokensDesc = prometheus.NewDesc("holdco_firm_tokens_spent", "Tokens spent by the firms in the cluster.", []string{"scripted"}, nil)
)

func (s *service) Describe(descs chan<- *prometheus.Desc) {
	descs <- firmsDesc
	descs <- tokensDesc
}

func (s *service) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	all, err := s.withPackedHeads(ctx, s.newView(), everyFirm)
	if err != nil {
		s.config.Log.Warn("ended firms can't be read, so the metrics leave firms out", "cause", errorText(err))
		return
	}
	states := map[string]float64{"queued": 0, "starting": 0, "running": 0, "infrastructure_error": 0}
	tokens := map[bool]float64{} // keyed by whether the firm's workers follow a playbook
	for _, f := range firmsWith(all, &officerpc.Head{}) {
		view := f.summary()
		states[cmp.Or(view.GetOutcome(), view.GetState())]++
		tokens[view.GetScripted()] += float64(view.GetTokensSpent())
	}
	for state, count := range states {
		out <- prometheus.MustNewConstMetric(firmsDesc, prometheus.GaugeValue, count, state)
	}
	out <- prometheus.MustNewConstMetric(tokensDesc, prometheus.GaugeValue, tokens[false], "false")
	out <- prometheus.MustNewConstMetric(tokensDesc, prometheus.GaugeValue, tokens[true], "true")
}
