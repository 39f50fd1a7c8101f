package agent

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/channel"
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

const (
	// usageTimeout is how long a guest has to report its usage.
	usageTimeout = 3 * time.Second
	// usageCacheTime is how long a guest's report is reused, so that many viewers can't keep the guest busy.
	usageCacheTime = 500 * time.Millisecond
)

// meter counts one sandbox's connections, and caches its guest's last usage report.
type meter struct {
	since       time.Time
	connections atomic.Uint64

	mu     sync.Mutex
	asked  time.Time
	report channel.Usage
	err    error
}

type countingListener struct {
	net.Listener
	accepted *atomic.Uint64
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

func (h hostService) GetUsage(_ context.Context, r *api.Name) (*api.Usage, error) {
	sb := h.findSandbox(r.GetName())
	if sb == nil {
		return nil, status.Error(codes.FailedPrecondition, "it has not taken the sandbox up")
	}
	report, err := sb.askUsage()
	usage := &api.Usage{Time: timestamppb.New(h.clock.Now()), Since: timestamppb.New(sb.meter.since), SeenByHost: &api.HostUsage{Connections: sb.meter.connections.Load()}}
	if err != nil {
		usage.Problem = "the guest gave no report: " + err.Error()
	} else {
		usage.ReportedByGuest = guestUsage(report)
		usage.ReportedByGuest.Programs = sb.programsStarted()
	}
	return usage, nil
}

func (sb *sandbox) askUsage() (channel.Usage, error) {
	m := &sb.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.asked) > usageCacheTime {
		ctx, cancel := context.WithTimeout(sb.wanted, usageTimeout)
		defer cancel()
		var s *session
		if s, m.err = sb.awaitSession(ctx); m.err == nil {
			m.report, m.err = s.guest.Usage(ctx)
		}
		m.asked = time.Now()
	}
	return m.report, m.err
}

// programsStarted returns how many programs the exec gate has allowed, or nil if the sandbox's driver has no gate.
func (sb *sandbox) programsStarted() *uint64 {
	gated := slices.Contains(sb.agent.config.Drivers.state(sb.info.GetDriver()).offered.GetEnforces(), "exec")
	sb.policyMu.Lock()
	defer sb.policyMu.Unlock()
	if !gated || sb.gate == nil {
		return nil
	}
	return new(uint64(sb.gate.Started()))
}

func guestUsage(report channel.Usage) *api.GuestUsage {
	usage := &api.GuestUsage{Load: float64(report.MilliCPUs) / 1000, Memory: report.Memory, Processes: report.Processes}
	for _, p := range report.Busiest {
		usage.Busiest = append(usage.Busiest, &api.Process{Pid: p.Pid, Uid: p.User, Load: float64(p.MilliCPUs) / 1000, Memory: p.Memory, Command: p.Command})
	}
	return usage
}
