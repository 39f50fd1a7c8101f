package agent

import (
	"context"
	"time"

	"holdco/agent/driver"
	"holdco/internal/watched"
	"holdco/internal/wire"
)

// freezer keeps a sandbox frozen while it is paused, or while its host has no lease or too little disk space.
type freezer struct {
	sandbox  *sandbox
	instance driver.Instance
	// frozen is nil while the state is unknown, as it is at first: an adopted sandbox may be frozen or not.
	frozen *bool
	// reported is the last assignment that the report method has handled.
	reported *wire.Assignment
	// running is true while the sandbox is known not to be frozen.
	running watched.Value[bool]
}

// run freezes and thaws the sandbox as needed. It returns once ctx ends, and leaves the sandbox as it is.
func (f *freezer) run(ctx context.Context) {
	for warned := false; ctx.Err() == nil; {
		leaseCtx, leaseChanged := f.sandbox.agent.lease.current()
		short, shortageChanged := f.sandbox.agent.shortage.Load()
		assignment := f.sandbox.assignment.Load()
		var retry <-chan time.Time
		err := f.set(ctx, leaseCtx == nil || short.reason(f.sandbox.info.GetIsolation()) != "" || assignment.GetSandbox().GetPause())
		switch {
		case err != nil:
			retry = time.After(retryInterval)
			if !warned && ctx.Err() == nil {
				f.sandbox.log.Warn("the sandbox could not be paused or resumed; trying again", "error", err)
			}
		case leaseCtx != nil:
			f.report(assignment)
		}
		warned = err != nil
		select {
		case <-ctx.Done():
		case <-f.sandbox.reassigned:
		case <-leaseChanged:
		case <-shortageChanged:
		case <-retry:
		}
	}
}

func (f *freezer) set(ctx context.Context, frozen bool) error {
	if f.frozen != nil && *f.frozen == frozen {
		return nil
	}
	f.frozen = nil
	f.running.Store(false)
	change := f.instance.Resume
	if frozen {
		change = f.instance.Pause
	}
	if err := change(ctx); err != nil {
		return err
	}
	f.frozen = &frozen
	f.running.Store(!frozen)
	return nil
}

// report tells the servers if the sandbox has been paused or resumed. It does not wait for them or for the guest, since the
// freezer must be able to react at once if the lease lapses.
func (f *freezer) report(assignment *wire.Assignment) {
	sb, assigned := f.sandbox, assignment.GetSandbox()
	if f.reported == assignment {
		return
	}
	f.reported = assignment
	switch state := assigned.GetInfo().GetState(); {
	case state == wire.Running && assigned.GetPause():
		sb.agent.loops.Go(func() { sb.report(&wire.ReportRequest{State: wire.Paused}) })
	case state == wire.Paused && !assigned.GetPause():
		sb.agent.loops.Go(func() {
			sb.setClock()
			sb.report(&wire.ReportRequest{State: wire.Running})
		})
	}
}

// setClock corrects the guest's clock after a pause. It does nothing if the channel is closed, since reconnecting sets the clock too.
func (sb *sandbox) setClock() {
	s, _ := sb.session.Load()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, sessionTimeout)
	defer cancel()
	if err := s.guest.Wake(ctx); err != nil && s.ctx.Err() == nil {
		sb.log.Warn("the sandbox's clock could not be set", "error", err)
	}
}
