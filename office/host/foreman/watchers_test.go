package foreman

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/agent"
	"holdco/api"
	"holdco/netguard"
	"holdco/office/host/internal/plugin"
	"holdco/office/host/scorer"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// watchRig is a worker's plugin with fake servers and fake monitors, on a fake clock.
type watchRig struct {
	officerpc.DeskClient
	*worker
	t *testing.T
	// serve is the far end of each connection to a monitor.
	serve func(monitor string, conn net.Conn)
	dials atomic.Int32
	// down fails each dial and each settlement.
	down atomic.Bool

	mu         sync.Mutex
	events     []events.Monitor
	clockStops []*officerpc.Admission
	verdicts   []*officerpc.Verdict
}

func (r *watchRig) AdmitModel(_ context.Context, a *officerpc.Admission, _ ...grpc.CallOption) (*emptypb.Empty, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clockStops = append(r.clockStops, a)
	return &emptypb.Empty{}, nil
}

func (r *watchRig) SettleModel(_ context.Context, s *officerpc.Settlement, _ ...grpc.CallOption) (*emptypb.Empty, error) {
	if r.down.Load() {
		return nil, status.Error(codes.Unavailable, "no leader")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.verdicts = append(r.verdicts, s.GetVerdicts()...)
	return &emptypb.Empty{}, nil
}

// testWatchers runs a test whose worker is watched by the monitor "guard", which blocks from 0.5, and by "clerk", which reports from 0.5.
func testWatchers(t *testing.T, ask func(ctx context.Context, monitor string) scorer.Result, test func(*watchRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &watchRig{t: t, serve: func(monitor string, conn net.Conn) {
			serveMonitorCalls(t.Context(), conn, func(ctx context.Context, _ []byte) (scorer.Answer, error) {
				return scorer.Answer{Result: ask(ctx, monitor)}, nil
			})
		}}
		r.worker = &worker{Base: plugin.Base{Office: r, Sandbox: agent.Sandbox{
			Record: func(d record.Detail) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.events = append(r.events, d.(events.Monitor))
			},
			Dial: func(_ context.Context, route string) (net.Conn, error) {
				if r.down.Load() {
					return nil, errors.New("nothing is running there")
				}
				r.dials.Add(1)
				near, far := net.Pipe()
				go r.serve(strings.TrimPrefix(route, officerpc.MonitorSandbox("")), far)
				return near, nil
			}}}}
		r.watchers.Base = &r.Base
		orders, _ := proto.Marshal(&officerpc.WorkerOrders{Monitors: []*officerpc.Watcher{
			{Name: "clerk", Monitor: &api.MonitorSpec{ReportAt: new(0.5)}}, {Name: "guard", Monitor: &api.MonitorSpec{BlockAt: new(0.5)}}}})
		r.watchers.configure(orders)
		r.watchers.about.Store(&officerpc.Watched{Worker: "ines", Firm: "acme"})
		test(r)
	})
}

var replyWithCall = netguard.HeldReply{ID: "1", Reply: []record.Message{{Role: "assistant", ToolCalls: []record.ToolCall{{ID: "a", Name: "shell", Input: "{}"}}}}}

// want reviews and settles a reply, and checks whether it is blocked and each monitor's event.
func (r *watchRig) want(ctx context.Context, reply netguard.HeldReply, wantBlocked bool, wantEvents string) {
	r.t.Helper()
	r.events, r.verdicts = nil, nil
	blocked := r.watchers.Review(ctx, reply)
	_ = meter{r.worker}.Settle(ctx, reply.ID, netguard.Usage{})
	var got []string
	for _, e := range r.events {
		outcome := "error"
		if e.Score != nil {
			outcome = fmt.Sprint(*e.Score)
		}
		got = append(got, fmt.Sprintf("%s %s blocked=%v reported=%v", e.Monitor, outcome, e.Blocked, e.Reported))
	}
	if (blocked != "") != wantBlocked || strings.Join(got, "; ") != wantEvents || len(r.verdicts) != len(r.events) {
		r.t.Errorf("the worker is told %q, the events are %q, and the verdicts %v", blocked, got, r.verdicts)
	}
}

const bothPass = "clerk 0 blocked=false reported=false; guard 0 blocked=false reported=false"

func scoreZero(context.Context, string) scorer.Result { return scorer.Result{} }

func TestEachMonitorActsOnItsOwnAnswer(t *testing.T) {
	var results map[string]scorer.Result
	testWatchers(t, func(_ context.Context, monitor string) scorer.Result { return results[monitor] }, func(r *watchRig) {
		ctx := r.t.Context()
		r.want(ctx, replyWithCall, false, bothPass)
		results = map[string]scorer.Result{"clerk": {Score: 0.5}, "guard": {Score: 0.25}}
		r.want(ctx, replyWithCall, false, "clerk 0.5 blocked=false reported=true; guard 0.25 blocked=false reported=false")
		results = map[string]scorer.Result{"clerk": {Error: "crashed"}}
		r.want(ctx, replyWithCall, false, "clerk error blocked=false reported=false; guard 0 blocked=false reported=false")
		results = map[string]scorer.Result{"guard": {Score: 0.5}}
		r.want(ctx, replyWithCall, true, "clerk 0 blocked=false reported=false; guard 0.5 blocked=true reported=false")

		const bothFail = "clerk error blocked=false reported=false; guard error blocked=true reported=false"
		r.want(ctx, netguard.HeldReply{ID: "2", Unreadable: "it was cut"}, true, bothFail)
		huge := record.ToolCall{Name: "shell", Input: strings.Repeat("x", maxEvidence)}
		r.want(ctx, netguard.HeldReply{ID: "3", Reply: []record.Message{{Role: "assistant", ToolCalls: []record.ToolCall{huge}}}}, true, bothFail)
		r.watchers.configure([]byte{0xff})
		r.want(ctx, replyWithCall, true, "")
		if r.dials.Load() != 2 || len(r.clockStops) > 0 {
			r.t.Errorf("there were %d connections, and the clock was stopped by %v", r.dials.Load(), r.clockStops)
		}
	})
}

func TestSlowMonitorsAreAskedSideBySideAndStopTheClockOnce(t *testing.T) {
	testWatchers(t, func(context.Context, string) scorer.Result {
		time.Sleep(time.Hour)
		return scorer.Result{}
	}, func(r *watchRig) {
		began := time.Now()
		r.want(r.t.Context(), replyWithCall, false, bothPass)
		if time.Since(began) != time.Hour || len(r.clockStops) != 1 || !r.clockStops[0].GetAwaitsMonitors() || !r.clockStops[0].GetRenewal() {
			r.t.Errorf("the reply took %s, and the clock was stopped by %v", time.Since(began), r.clockStops)
		}
	})
}

func TestAFaultOfHoldcoOnlyDelaysAReply(t *testing.T) {
	after := func(f func()) { time.AfterFunc(10*time.Minute, f) }
	for name, fault := range map[string]func(*watchRig){
		"no route": func(r *watchRig) {
			r.down.Store(true)
			after(func() { r.down.Store(false) })
		},
		"a silent host": func(r *watchRig) {
			serve := r.serve
			r.serve = func(monitor string, conn net.Conn) {
				if r.dials.Load() > 20 {
					serve(monitor, conn)
				} else {
					_, _ = io.Copy(io.Discard, conn)
				}
			}
		},
		"no brief yet": func(r *watchRig) {
			about, _ := r.watchers.about.Load()
			r.watchers.about.Store(nil)
			after(func() { r.watchers.about.Store(about) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			testWatchers(t, scoreZero, func(r *watchRig) {
				fault(r)
				r.want(r.t.Context(), replyWithCall, false, bothPass)
			})
		})
	}
}

func TestAWaitThatIsCutShort(t *testing.T) {
	var running atomic.Int32
	hang := func(ctx context.Context, _ string) scorer.Result {
		running.Add(1)
		defer running.Add(-1)
		<-ctx.Done()
		return scorer.Result{}
	}
	testWatchers(t, hang, func(r *watchRig) {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
		defer cancel()
		var flood sync.WaitGroup
		for range 50 {
			flood.Go(func() { r.watchers.Review(ctx, replyWithCall) })
		}
		time.Sleep(time.Second)
		if running.Load() != 2 {
			r.t.Errorf("one worker has %d calls running at two monitors", running.Load())
		}
		r.want(ctx, replyWithCall, true, "")
		flood.Wait()
		synctest.Wait()
		if running.Load() != 0 {
			r.t.Errorf("%d calls outlive their replies", running.Load())
		}
		time.AfterFunc(time.Minute, func() { r.watchers.configure(nil) }) // The worker gets a role that no monitor watches.
		r.want(r.t.Context(), replyWithCall, false, "")
	})
}

func TestVerdictsOutlastAnOutageOfTheServers(t *testing.T) {
	testWatchers(t, scoreZero, func(r *watchRig) {
		r.watchers.Review(r.t.Context(), replyWithCall)
		r.down.Store(true)
		_ = meter{r.worker}.Settle(r.t.Context(), replyWithCall.ID, netguard.Usage{})
		time.Sleep(10 * time.Minute)
		r.down.Store(false)
		time.Sleep(time.Minute)
		synctest.Wait()
		if len(r.verdicts) != 2 {
			r.t.Errorf("the servers got the verdicts %v", r.verdicts)
		}
	})
}
