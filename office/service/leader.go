package service

import (
	"cmp"
	"context"
	"sync"
	"time"

	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
	"holdco/server"
)

// Lead runs the office's loops while this server is the leader, including one for each unarchived firm and each unended sweep.
func (s *service) Lead(ctx context.Context) {
	defer s.limiters.Clear() // The limiters and commit times would be out of date by the next term.
	defer s.slowCommits.Clear()
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { s.runAdmission(ctx) })
	loops.Go(func() {
		s.runForEach(ctx, ticksNeeded, func(ctx context.Context, _ string) { s.engine.RunTicks(ctx) })
	})
	loops.Go(func() { s.runHeadPacking(ctx) })
	loops.Go(func() { s.runTokenCleanup(ctx) })
	loops.Go(func() { s.runPastCleanup(ctx) })
	loops.Go(func() {
		s.markUpgradedRuns(ctx)
		s.runForEach(ctx, unendedSweeps, s.runSweep)
	})
	s.runForEach(ctx, liveFirms, s.reconcileFirm)
}

// runLoop calls step on a new view whenever a row that step has read through its view changes, until step is done or ctx
// ends. After an error it logs warning with attrs, and tries again.
func (s *service) runLoop(ctx context.Context, retryInterval time.Duration, step func(*fsm.View) (done bool, err error), warning string, attrs ...any) {
	for {
		err := s.engine.State().Until(ctx, step)
		if err == nil || !rpc.Sleep(ctx, retryInterval) {
			return
		}
		s.config.Log.With(attrs...).Warn(warning, "cause", errorText(err))
	}
}

func liveFirms(view *fsm.View) []string {
	return lists.Map(firmsWith(view, &officerpc.Live{}), func(f firm) string { return f.name })
}

// ticksNeeded makes runForEach run the engine's ticks, which detect halts, only while some firm is running. It returns one
// dummy name then, and otherwise none.
func ticksNeeded(view *fsm.View) []string {
	for _, f := range firmsWith(view, &officerpc.Live{}) {
		if !f.live().GetQueued() && len(f.live().GetExpected()) > 0 {
			return []string{"pulse"}
		}
	}
	return nil
}

// runForEach keeps one loop running for each name that list returns, and stops a loop when its name leaves the list.
func (s *service) runForEach(ctx context.Context, list func(*fsm.View) []string, loop func(context.Context, string)) {
	var loops sync.WaitGroup
	defer loops.Wait()
	running := map[string]context.CancelFunc{}
	_ = s.engine.State().Until(ctx, func(view *fsm.View) (bool, error) { // Until returns only when ctx ends.
		listed := map[string]bool{}
		for _, name := range list(view) {
			listed[name] = true
			if running[name] == nil {
				ctx, stop := context.WithCancel(ctx)
				running[name] = stop
				loops.Go(func() { loop(ctx, name) })
			}
		}
		for name, stop := range running {
			if !listed[name] {
				stop()
				delete(running, name)
			}
		}
		return false, nil
	})
}

// reconcileFirm is one firm's loop. It tells the rules in package office about changes to the firm's secrets, sandboxes and site, and
// about the passing of time. It also stores the firm's checkpoints and archive. It keeps no state, so any leader can take over.
func (s *service) reconcileFirm(ctx context.Context, name string) {
	defer s.slowCommits.Delete(name)
	for ctx.Err() == nil {
		f := firm{s.newView(), name}
		f.head() // f.view.Wait below wakes only for rows that were read through the view, so read the rows that matter.
		server.RecordedHalts(f.view)
		for _, sandbox := range f.sandboxes() {
			server.HostFaultOf(f.view, sandbox)
		}
		// Every step runs even if an earlier one fails, so that a site that can't be checked doesn't block the archiving.
		var err error
		for _, step := range []func(context.Context, firm) error{s.syncFirmSecrets, s.tickFirm, s.storeDueCheckpoint, s.archiveFirm} {
			err = cmp.Or(err, step(ctx, f))
		}
		if err != nil {
			if rpc.Sleep(ctx, time.Second) {
				s.config.Log.Warn("a firm could not be reviewed; trying again", "firm", name, "cause", errorText(err))
			}
			continue
		}
		waiting, cancel := ctx, func() {}
		if next := office.NextTick(f); !next.IsZero() {
			waiting, cancel = context.WithTimeout(ctx, next.Sub(s.engine.Now()))
		}
		_ = f.view.Wait(waiting) // Run the loop again when a row changes or a timer is due.
		cancel()
	}
}

// tickFirm reports the sandboxes' states and the time to package office, and checks the firm's site if a new
// release is still unchecked.
func (s *service) tickFirm(ctx context.Context, f firm) error {
	var command office.Command = office.Tick{}
	var checkErr error
	if site := office.Site(f); site.Unchecked {
		if checked, err := s.checkSite(ctx, f.name, site.Tag); err == nil {
			command = checked
		} else {
			checkErr = err // The firm still gets its Tick, so that it can reach its time limit.
		}
	}
	err := s.change(ctx, f.name, nil, func(d *draft) error {
		if d.live() == nil {
			return nil
		}
		if err := d.reportSandboxStates(); err != nil {
			return err
		}
		return d.apply(command)
	})
	return cmp.Or(err, checkErr)
}
