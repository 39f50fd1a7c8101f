package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/fsm"
	"holdco/internal/rpc"
)

// This file measures halts, which are the periods in which the cluster could commit nothing. A halt has many causes: no leader, no
// quorum, a leader that is frozen or out of disk, or a cluster that is off or is later restored from a backup. Every second the
// leader commits a tick, which is a row with the current time. A long gap between two ticks is added to a second row, the total.
// Both rows use Protobuf's well-known types, so that servers of every release can store them.

const (
	tickKey      = "pulse"
	haltedKey    = "halted"
	tickInterval = time.Second
	// maxTickGap is the longest time between two ticks of one leader that does not count as a halt.
	maxTickGap = 3 * time.Second
)

func lastTick(view *fsm.View) *timestamppb.Timestamp {
	return fsm.Get[*timestamppb.Timestamp](view, tickKey)
}

// RecordedHalts returns the total length of the halts that have ended. It changes only when a halt ends, so a loop can watch it
// without waking at every tick.
func RecordedHalts(view *fsm.View) time.Duration {
	return fsm.Get[*durationpb.Duration](view, haltedKey).AsDuration()
}

// Halted returns the total length of all halts up to tx.Now, including the time since the last tick if that counts as a halt. Subtract
// two results to learn how long the cluster was halted between them. That works only if RunTicks ran throughout, since any long time
// without ticks looks like a halt. The difference is negative if the cluster's time was set back.
func (s *Server) Halted(tx *fsm.Tx) time.Duration {
	total, last := RecordedHalts(tx.View), lastTick(tx.View)
	if last == nil {
		return total
	}
	gap := tx.Now.Sub(last.AsTime())
	if t := s.term.Load(); t == nil || !t.tickCommitted.Load() || gap.Abs() > maxTickGap {
		return total + gap
	}
	return total
}

// RunTicks commits a tick every second until ctx ends, so that halts can be measured. The extension runs it on the leader, but only
// while some firm has timers that a halt would postpone. So an idle cluster writes nothing.
func (s *Server) RunTicks(ctx context.Context) {
	for t := s.term.Load(); t != nil; {
		began := time.Now()
		err := s.Update(ctx, func(tx *fsm.Tx) error {
			if total := s.Halted(tx); total != RecordedHalts(tx.View) {
				tx.Put(haltedKey, "", durationpb.New(total))
			}
			tx.Put(tickKey, "", timestamppb.New(tx.Now))
			return nil
		})
		if err == nil {
			t.tickCommitted.Store(true)
		}
		if !rpc.Sleep(ctx, tickInterval-time.Since(began)) {
			return
		}
	}
}
