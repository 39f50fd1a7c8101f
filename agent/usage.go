package agent

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/channel"
)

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
