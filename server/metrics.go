package server

import (
	"github.com/prometheus/client_golang/prometheus"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

type metrics struct {
	calls     *prometheus.CounterVec
	commits   prometheus.Histogram
	elections prometheus.Counter
	waits     prometheus.Histogram
	blobs     *prometheus.CounterVec
}

func (m *metrics) all() []prometheus.Collector {
	return []prometheus.Collector{m.calls, m.commits, m.elections, m.waits, m.blobs}
}

func newMetrics() *metrics {
	m := &metrics{
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "holdco_server_calls_total", Help: "Calls that this server answered or passed on.",
		}, []string{"method", "code"}),
		commits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "holdco_raft_commit_seconds", Help: "Time from proposing a change to applying it.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 14),
		}),
		elections: prometheus.NewCounter(prometheus.CounterOpts{Name: "holdco_raft_elections_won_total", Help: "Times that this server became the leader."}),
		waits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "holdco_scheduler_wait_seconds", Help: "Time from a sandbox's creation to its first placement.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 12),
		}),
		blobs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "holdco_blobs_total", Help: "Blobs that this server found corrupt, fetched from elsewhere, or collected.",
		}, []string{"event"}),
	}
	m.blobs.WithLabelValues("corrupt") // The counter starts at zero, so that an alert sees the first increase.
	return m
}

var (
	leaderDesc    = prometheus.NewDesc("holdco_raft_leader", "1 if this server leads.", nil, nil)
	appliedDesc   = prometheus.NewDesc("holdco_raft_applied_index", "The last log entry that this server applied.", nil, nil)
	hostsDesc     = prometheus.NewDesc("holdco_hosts", "Hosts in the cluster.", []string{"state"}, nil)
	sandboxesDesc = prometheus.NewDesc("holdco_sandboxes", "Sandboxes in the cluster.", []string{"state"}, nil)
)

// stateCollector reads its gauges from the FSM at each scrape.
type stateCollector struct{ *Server }

func (c stateCollector) Describe(descs chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(c, descs)
}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	leading := 0.0
	if c.isLeader() {
		leading = 1
	}
	out <- prometheus.MustNewConstMetric(leaderDesc, prometheus.GaugeValue, leading)
	out <- prometheus.MustNewConstMetric(appliedDesc, prometheus.GaugeValue, float64(c.raft.AppliedIndex()))

	view := c.state.View()
	hosts := map[string]float64{wire.Joining: 0, wire.Ready: 0, wire.Down: 0, wire.Removing: 0,
		wire.Draining: 0, wire.Silent: 0, wire.Unreachable: 0, wire.Broken: 0, wire.Holding: 0}
	for _, host := range fsm.List[*api.Host](view, "") {
		hosts[displayState(host)]++
	}
	sandboxes := map[string]float64{wire.Waiting: 0, wire.Starting: 0, wire.Running: 0, wire.Paused: 0, wire.Moving: 0, wire.Failed: 0, wire.Deleting: 0}
	for _, sandbox := range fsm.List[*wire.Sandbox](view, "") {
		sandboxes[sandbox.GetInfo().GetState()]++
	}
	for desc, counts := range map[*prometheus.Desc]map[string]float64{hostsDesc: hosts, sandboxesDesc: sandboxes} {
		for state, count := range counts {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, count, state)
		}
	}
}
