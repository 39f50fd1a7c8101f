package agent

import (
	"context"
	"sync"
	"time"

	"holdco/agent/driver"
	"holdco/internal/wire"
)

// freezer keeps a sandbox frozen while it is paused or its host has no lease or no room.
type freezer struct {
	sandbox  *sandbox
	instance driver.Instance
	// frozen is nil until the driver has been told, since an adopted sandbox may be either.
	frozen *bool
	// reported is the last assignment that led to a report.
	reported *wire.Assignment

	mu     sync.Mutex
	thawed chan struct{} // closed while the sandbox can run
}

// startFreezer works until ctx ends, and leaves the sandbox as it then is.
func (sb *sandbox) startFreezer(ctx context.Context, instance driver.Instance) *freezer {
	f := &freezer{sandbox: sb, instance: instance, thawed: make(chan struct{})}
	sb.agent.loops.Go(func() { f.run(ctx) })
	return f
}

func (f *freezer) run(ctx context.Context) {
	for warned := false; ctx.Err() == nil; {
		leaseCtx, gained := f.sandbox.agent.lease.current()
		short, roomChanged := f.sandbox.agent.room.current()
		assignment := f.sandbox.assignment.Load()
		var lapsed <-chan struct{}
		if leaseCtx != nil {
			lapsed = leaseCtx.Done()
		}
		var retry <-chan time.Time
		err := f.set(ctx, leaseCtx == nil || short.reason(f.sandbox.info.GetIsolation()) != "" || assignment.GetSandbox().GetPause())
		switch {
		case err != nil:
			if retry = time.After(retryInterval); !warned && ctx.Err() == nil {
				f.sandbox.log.Warn("the sandbox could not be paused or resumed; trying again", "error", err)
			}
		case leaseCtx != nil:
			f.report(assignment)
		}
		warned = err != nil
		select {
		case <-ctx.Done():
		case <-f.sandbox.reassigned:
		case <-lapsed:
		case <-gained:
		case <-roomChanged:
		case <-retry:
		}
	}
}

func (f *freezer) set(ctx context.Context, frozen bool) error {
	if f.frozen != nil && *f.frozen == frozen {
		return nil
	}
	f.frozen = nil
	f.mu.Lock()
	select {
	case <-f.thawed:
		f.thawed = make(chan struct{})
	default:
	}
	thawed := f.thawed
	f.mu.Unlock()
	change := f.instance.Resume
	if frozen {
		change = f.instance.Pause
	}
	if err := change(ctx); err != nil {
		return err
	}
	if f.frozen = &frozen; !frozen {
		close(thawed)
	}
	return nil
}

// report tells the servers if the sandbox has been paused or resumed. It doesn't wait for them, or for the
// guest, since the lease may lapse meanwhile.
func (f *freezer) report(assignment *wire.Assignment) {
	sb, sandbox := f.sandbox, assignment.GetSandbox()
	if f.reported == assignment {
		return
	}
	f.reported = assignment
	switch state := sandbox.GetInfo().GetState(); {
	case state == wire.Running && sandbox.GetPause():
		sb.agent.loops.Go(func() { sb.report(&wire.ReportRequest{State: wire.Paused}) })
	case state == wire.Paused && !sandbox.GetPause():
		sb.agent.loops.Go(func() {
			sb.setClock()
			sb.report(&wire.ReportRequest{State: wire.Running})
		})
	}
}

// setClock is for a session that has lasted through a pause. A new one sets the clock as it begins.
func (sb *sandbox) setClock() {
	sb.mu.Lock()
	s := sb.session
	sb.mu.Unlock()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, sessionTimeout)
	defer cancel()
	if err := s.guest.Wake(ctx); err != nil && s.ctx.Err() == nil {
		sb.log.Warn("the sandbox's clock could not be set", "error", err)
	}
}

// await returns when the sandbox can run.
func (f *freezer) await(ctx context.Context) error {
	f.mu.Lock()
	thawed := f.thawed
	f.mu.Unlock()
	select {
	case <-thawed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
