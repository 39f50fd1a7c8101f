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
	// usagePatience is how long a guest has to report.
	usagePatience = 3 * time.Second
	// usageFresh is how long its answer is used again, so that viewers can't keep it busy.
	usageFresh = 500 * time.Millisecond
)

// meter is what the host knows of one sandbox's activity.
type meter struct {
	since       time.Time
	connections atomic.Uint64

	mu      sync.Mutex
	asked   time.Time
	said    channel.Usage
	silence error
}

// count returns l, counting the connections that it accepts.
func (m *meter) count(l net.Listener) net.Listener { return countingListener{l, &m.connections} }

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
	b := h.box(r.GetName())
	if b == nil {
		return nil, status.Error(codes.FailedPrecondition, "it has not taken the sandbox up")
	}
	said, silence := b.askUsage()
	usage := &api.Usage{Time: timestamppb.New(h.clock.Now()), Since: timestamppb.New(b.meter.since), SeenByHost: &api.HostUsage{Connections: b.meter.connections.Load()}}
	if silence != nil {
		usage.Problem = "the guest gave no report: " + silence.Error()
	} else {
		usage.ReportedByGuest = guestUsage(said)
		usage.ReportedByGuest.Programs = b.programsStarted()
	}
	return usage, nil
}

func (b *box) askUsage() (channel.Usage, error) {
	m := &b.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.asked) > usageFresh {
		ctx, cancel := context.WithTimeout(b.wanted, usagePatience)
		defer cancel()
		var s *session
		if s, m.silence = b.awaitSession(ctx); m.silence == nil {
			m.said, m.silence = s.guest.Usage(ctx)
		}
		m.asked = time.Now()
	}
	return m.said, m.silence
}

// programsStarted returns nil where starts don't pass the gate.
func (b *box) programsStarted() *uint64 {
	offered, _ := b.agent.config.Drivers.Report()
	gated := slices.ContainsFunc(offered, func(d *api.Driver) bool {
		return d.GetName() == b.info.GetDriver() && slices.Contains(d.GetEnforces(), "exec")
	})
	b.policing.Lock()
	defer b.policing.Unlock()
	if !gated || b.gate == nil {
		return nil
	}
	return new(uint64(b.gate.Started()))
}

func guestUsage(said channel.Usage) *api.GuestUsage {
	usage := &api.GuestUsage{Load: float64(said.MilliCPUs) / 1000, Memory: said.Memory, Processes: said.Processes}
	for _, p := range said.Busiest {
		usage.Busiest = append(usage.Busiest, &api.Process{Pid: p.Pid, Uid: p.User, Load: float64(p.MilliCPUs) / 1000, Memory: p.Memory, Command: p.Command})
	}
	return usage
}
