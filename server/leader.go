package server

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// term holds the state that a leader keeps only in memory, from its election until it stops leading. Each new leader starts afresh.
type term struct {
	ctx         context.Context
	leases      *leases
	assignments assignmentCache
	contacts    contacts
	// tickCommitted is whether this leader has committed the current time yet (see halts.go).
	tickCommitted atomic.Bool
	// lastStopCall is when a call last stopped or deleted something. Writes to a nearly full disk are allowed for followUpTime after it.
	lastStopCall atomic.Pointer[time.Time]
	// leaderChecks queues the callers of verify. Each waits until a majority confirms that this server still leads.
	leaderChecks chan chan<- error
}

// isLeader reports whether this server leads, and has applied all that earlier leaders committed.
func (s *Server) isLeader() bool { return s.term.Load() != nil }

// watchLeaderChanges cancels and replaces s.leaderCtx whenever Raft sees the leader change.
func (s *Server) watchLeaderChanges() {
	changes := make(chan raft.Observation, 16)
	s.raft.RegisterObserver(raft.NewObserver(changes, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	begin := func() context.CancelFunc {
		ctx, end := context.WithCancel(s.runCtx)
		s.leaderCtx.Store(&ctx)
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
			// Raft may report two won elections with no loss between them, so the old term is ended in every case.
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
		return // A Raft barrier fails only if this server has stopped leading.
	}
	s.takeOverClock(ctx)
	if len(s.raftServers()) == 1 {
		// A sole server raises the cluster's level before serving calls, or a new cluster would briefly refuse this release's features.
		s.raiseLevel(ctx)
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
	loops.Go(func() { s.extension.Lead(ctx) })
	loops.Wait()
}

// maxLeaderChecks bounds how many callers of verify are answered by one round of heartbeats.
const maxLeaderChecks = 4096

// runLeaderChecks confirms that this server still leads, for all waiting callers of verify at once, with one round of Raft heartbeats.
// The round starts after those callers asked, so none of them gets an outdated answer.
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

// verify returns nil if a majority has confirmed this server as the leader since verify was called. ctx must end when the term
// does.
func (t *term) verify(ctx context.Context) error {
	answer := make(chan error, 1)
	select {
	case t.leaderChecks <- answer:
	case <-ctx.Done():
		return ctx.Err()
	}
	return awaitResult(ctx, answer)
}

// await waits for a Raft future, or until ctx ends. Some futures never resolve once Raft has shut down.
func await(ctx context.Context, future interface{ Error() error }) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	return awaitResult(ctx, result)
}

func awaitResult(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
