package server

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// term is one stretch of leading. What it holds is lost at each election, on purpose.
type term struct {
	ctx         context.Context
	leases      *leases
	assignments assignmentCache
	contacts    contacts
	// tickCommitted is whether this leader has committed a pulse.
	tickCommitted atomic.Bool
	// lastStopCall is when a call last stopped or deleted something.
	lastStopCall atomic.Pointer[time.Time]
	// leaderChecks takes those who wait for the next proof that this server still leads.
	leaderChecks chan chan<- error
}

// isLeader reports whether this server leads, and has applied all that earlier leaders committed.
func (s *Server) isLeader() bool { return s.term.Load() != nil }

// watchLeaderChanges ends the context in s.reign whenever Raft's idea of the leader changes.
func (s *Server) watchLeaderChanges() {
	changes := make(chan raft.Observation, 16)
	s.raft.RegisterObserver(raft.NewObserver(changes, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	begin := func() context.CancelFunc {
		reign, end := context.WithCancel(s.runCtx)
		s.leaderCtx.Store(&reign)
		return end
	}
	end := begin()
	s.loops.Go(func() {
		for {
			select {
			case <-s.runCtx.Done():
				return
			case <-changes:
				previous := end
				end = begin()
				previous()
			}
		}
	})
}

// runLeadership runs the leader's loops whenever this server leads.
func (s *Server) runLeadership() {
	stop := func() {}
	for {
		select {
		case <-s.runCtx.Done():
			stop()
			return
		case leading := <-s.raft.LeaderCh():
			// Two elections can be won with no loss heard between them, so the old term always ends.
			stop()
			stop = func() {}
			if leading {
				ctx, cancel := context.WithCancel(s.runCtx)
				var done sync.WaitGroup
				done.Go(func() { s.lead(ctx) })
				stop = func() { cancel(); done.Wait() }
			}
		}
	}
}

func (s *Server) lead(ctx context.Context) {
	if await(ctx, s.raft.Barrier(0)) != nil {
		return // only losing the lead fails a barrier
	}
	s.takeOverClock(ctx)
	if len(s.raftServers()) == 1 {
		s.raiseLevel(ctx) // so that a new cluster takes its first call at this release's level
	}
	t := &term{ctx: ctx, leases: newLeases(cmp.Or(s.config.LeaseLength, defaultLeaseLength), time.Now(), s.state.View().Index), leaderChecks: make(chan chan<- error, maxLeaderChecks)}
	s.term.Store(t)
	defer s.term.Store(nil)
	defer t.assignments.Range(func(host, _ any) bool { t.assignments.forget(host.(string)); return true })
	s.log.Info("leading the cluster")
	s.metrics.elections.Inc()
	var loops sync.WaitGroup
	loops.Go(func() { s.raiseLevel(ctx) })
	loops.Go(func() { s.runScheduler(ctx) })
	loops.Go(func() { s.expireHosts(t) })
	loops.Go(func() { s.runHostReviews(t) })
	loops.Go(func() { s.runDrainPlanner(ctx) })
	loops.Go(func() { s.runLeaderChecks(t) })
	loops.Go(func() { s.runRecordArchiver(ctx) })
	if s.extension != nil {
		loops.Go(func() { s.extension.Lead(ctx) })
	}
	loops.Wait()
}

// maxLeaderChecks bounds the calls that share one proof of the lead.
const maxLeaderChecks = 4096

// runLeaderChecks answers all who have asked with one round of heartbeats, which begins after the last of them asked.
func (s *Server) runLeaderChecks(t *term) {
	for {
		var askers []chan<- error
		select {
		case asker := <-t.leaderChecks:
			askers = append(askers, asker)
		case <-t.ctx.Done():
			return
		}
		for range len(t.leaderChecks) {
			askers = append(askers, <-t.leaderChecks)
		}
		err := await(t.ctx, s.raft.VerifyLeader())
		for _, asker := range askers {
			asker <- err
		}
	}
}

// verify returns nil if a majority has followed this server since the call. ctx must end with the term.
func (t *term) verify(ctx context.Context) error {
	answer := make(chan error, 1)
	select {
	case t.leaderChecks <- answer:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await waits for a Raft future, or for ctx: some futures never resolve once Raft has shut down.
func await(ctx context.Context, future interface{ Error() error }) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
