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
	box      *box
	instance driver.Instance
	// frozen is nil until the driver has been told, since an adopted sandbox may be either.
	frozen *bool
	// answered is the last assignment that led to a report.
	answered *wire.Assignment

	mu     sync.Mutex
	thawed chan struct{} // closed while the sandbox can run
}

// startFreezer works until ctx ends, and leaves the sandbox as it then is.
func (b *box) startFreezer(ctx context.Context, instance driver.Instance) *freezer {
	f := &freezer{box: b, instance: instance, thawed: make(chan struct{})}
	b.agent.loops.Go(func() { f.run(ctx) })
	return f
}

func (f *freezer) run(ctx context.Context) {
	for warned := false; ctx.Err() == nil; {
		stretch, gained := f.box.agent.lease.current()
		short, roomChanged := f.box.agent.room.current()
		assignment := f.box.assignment.Load()
		var lapsed <-chan struct{}
		if stretch != nil {
			lapsed = stretch.Done()
		}
		var retry <-chan time.Time
		err := f.set(ctx, stretch == nil || short.of(f.box.info.GetIsolation()) != "" || assignment.GetSandbox().GetPause())
		switch {
		case err != nil:
			if retry = time.After(retryAfter); !warned && ctx.Err() == nil {
				f.box.log.Warn("the sandbox could not be paused or resumed; trying again", "error", err)
			}
		case stretch != nil:
			f.report(assignment)
		}
		warned = err != nil
		select {
		case <-ctx.Done():
		case <-f.box.reassigned:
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
	b, sandbox := f.box, assignment.GetSandbox()
	if f.answered == assignment {
		return
	}
	f.answered = assignment
	switch state := sandbox.GetInfo().GetState(); {
	case state == wire.Running && sandbox.GetPause():
		b.agent.loops.Go(func() { b.report(&wire.ReportRequest{State: wire.Paused}) })
	case state == wire.Paused && !sandbox.GetPause():
		b.agent.loops.Go(func() {
			b.setClock()
			b.report(&wire.ReportRequest{State: wire.Running})
		})
	}
}

// setClock is for a session that has lasted through a pause. A new one sets the clock as it begins.
func (b *box) setClock() {
	b.mu.Lock()
	s := b.session
	b.mu.Unlock()
	if s == nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, execPatience)
	defer cancel()
	if err := s.guest.Wake(ctx); err != nil && s.ctx.Err() == nil {
		b.log.Warn("the sandbox's clock could not be set", "error", err)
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
