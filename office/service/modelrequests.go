package service

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/service/internal/limiter"
	"holdco/office/spec"
)

// limiterTimeout is how long one AdmitModel call waits for a limiter. The host then calls again.
const limiterTimeout = 20 * time.Second

func limiterKey(m spec.Model) string { return m.Host + "/" + m.Name }

func (s *service) limiterOf(view *fsm.View, m spec.Model) *limiter.Limiter {
	l, ok := s.limiters.Load(limiterKey(m))
	if !ok {
		until := fsm.Get[*officerpc.Backoff](view, limiterKey(m)).GetUntil().AsTime()
		l, _ = s.limiters.LoadOrStore(limiterKey(m), limiter.New(s.toLocalTime(until)))
	}
	return l.(*limiter.Limiter)
}

// toLocalTime converts a time on the cluster's clock to this machine's clock, which limiters use.
func (s *service) toLocalTime(t time.Time) time.Time {
	left := t.Sub(s.engine.Now())
	return time.Now().Add(left)
}

func (s *service) backoffUntil(own time.Time) *officerpc.Backoff {
	return &officerpc.Backoff{Until: timestamppb.New(s.engine.Now().Add(time.Until(own)))}
}

func (a foremanAPI) AdmitModel(ctx context.Context, r *officerpc.Admission) (*emptypb.Empty, error) {
	if r.GetRenewal() {
		_, worker := officerpc.SplitName(r.GetSandbox().GetName())
		return a.report(ctx, r.GetSandbox(), officerpc.WorkerPlugin, office.RenewModel{Worker: worker, ID: r.GetId(), AwaitsMonitors: r.GetAwaitsMonitors()})
	}
	if err := a.waitForLimiter(ctx, r.GetSandbox()); err != nil {
		return nil, err
	}
	reply, capped := &emptypb.Empty{}, false
	// Pass no reply, so that a repeated call is decided afresh, which is harmless. A refusal at the sweep's cap commits
	// successfully (it ends the firm), so a stored reply would tell the repeated call that its request was admitted.
	err := a.changeAsCaller(ctx, r.GetSandbox(), officerpc.WorkerPlugin, nil, func(d *draft, caller callingSandbox) (err error) {
		capped, err = d.enforceSweepCap()
		if !capped {
			err = d.apply(office.AdmitModel{Worker: caller.worker, ID: r.GetId(), Estimate: r.GetEstimate(), OutputLimit: r.GetOutputLimit()})
		}
		return err
	})
	if err == nil && capped {
		return nil, status.Error(codes.ResourceExhausted, "the firm has ended, and can spend no more")
	}
	return reply, err
}

// SettleModel charges a worker for a finished model request. It accepts a sandbox that is being deleted, since the tokens were spent.
func (a foremanAPI) SettleModel(ctx context.Context, r *officerpc.Settlement) (*emptypb.Empty, error) {
	caller, err := identifyCaller(ctx, a.newView(), r.GetSandbox(), officerpc.WorkerPlugin)
	if err != nil {
		return nil, err
	}
	model := office.ModelOf(caller, caller.worker)
	backoff := a.updateLimiter(caller.view, model, office.AdmittedAt(caller, caller.worker, r.GetId()), r)
	return &emptypb.Empty{}, a.change(ctx, caller.name, nil, func(d *draft) error {
		caller, err := identifyCaller(ctx, d.view, r.GetSandbox(), officerpc.WorkerPlugin)
		if err != nil || caller.live() == nil || !caller.owns(caller.sandbox) {
			return err
		}
		d.storeBackoff(model, backoff)
		return d.applyAndPauseSweep(settlementOf(r, caller.worker))
	})
}

func settlementOf(r *officerpc.Settlement, worker string) office.SettleModel {
	return office.SettleModel{Worker: worker, ID: r.GetId(), Input: r.GetInput(), CacheWrite: r.GetCacheWrite(), CacheRead: r.GetCacheRead(),
		Output: r.GetOutput(), Estimated: r.GetEstimated(), Status: int(r.GetStatus()), Failure: r.GetFailure(), Kind: r.GetKind(), Throttled: r.GetThrottled(),
		LastLine: r.GetLastLine(), Empty: r.GetEmpty(), Blank: r.GetBlank(), Verdicts: r.GetVerdicts()}
}

// storeBackoff stores the end of a pause in a model's requests, so that a new leader honours it too. backoff may be nil.
func (d *draft) storeBackoff(model spec.Model, backoff *officerpc.Backoff) {
	if key := limiterKey(model); backoff.GetUntil().AsTime().After(fsm.Get[*officerpc.Backoff](d.view, key).GetUntil().AsTime()) {
		d.tx.Put(key, "", backoff)
	}
}

// waitForLimiter returns once a worker's request may be sent. While it waits, the worker is throttled and the firm's clock stops.
func (a foremanAPI) waitForLimiter(ctx context.Context, p *wire.Placement) error {
	caller, err := activeCaller(ctx, a.newView(), p, officerpc.WorkerPlugin)
	if err != nil {
		return err
	}
	l := a.limiterOf(caller.view, office.ModelOf(caller, caller.worker))
	if l.Try() {
		return nil
	}
	if _, err := a.report(ctx, p, officerpc.WorkerPlugin, office.Throttle{Worker: caller.worker}); err != nil {
		return err
	}
	return waitToSend(ctx, l)
}

// waitToSend waits until a limiter lets a request through, or tells the host to call again.
func waitToSend(ctx context.Context, l *limiter.Limiter) error {
	waiting, cancel := context.WithTimeout(ctx, limiterTimeout)
	defer cancel()
	if l.Wait(waiting) != nil {
		return cmp.Or(ctx.Err(), status.Error(codes.Aborted, "the model's requests are throttled"))
	}
	return nil
}

// updateLimiter tells a model's limiter how a request ended. admitted is when the request was admitted, or zero if it is unknown or
// already settled. If the limiter then pauses, updateLimiter returns the end of the pause.
func (a foremanAPI) updateLimiter(view *fsm.View, model spec.Model, admitted time.Time, r *officerpc.Settlement) *officerpc.Backoff {
	sent := a.toLocalTime(admitted)
	switch l := a.limiterOf(view, model); {
	case admitted.IsZero():
	case r.GetThrottled() && r.GetStatus() != http.StatusTooManyRequests && r.GetStatus() != http.StatusPaymentRequired:
		return a.backoffUntil(l.Outage(sent, r.GetRetryAfter().AsDuration()))
	case r.GetThrottled():
		return a.backoffUntil(l.RateLimited(sent, r.GetRetryAfter().AsDuration()))
	case r.GetFailure() == "" || r.GetOutput() > 0:
		l.Succeeded(sent)
	}
	return nil
}
