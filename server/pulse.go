package server

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/fsm"
	"holdco/internal/rpc"
)

// This file measures the time in which the cluster could commit nothing: it had no leader or no quorum, its leader
// was stopped or out of disk, or it was off, or in a backup. The leader commits the time each second, and a gap
// between two such pulses is added to a total. Both rows are of Protobuf's own types, which every release can store.

const (
	tickKey      = "pulse"
	haltedKey    = "halted"
	tickInterval = time.Second
	// maxTickGap is the longest time between two pulses of one leader that is not a halt.
	maxTickGap = 3 * time.Second
)

func lastTick(view *fsm.View) *timestamppb.Timestamp {
	return fsm.Get[*timestamppb.Timestamp](view, tickKey)
}

// RecordedHalts returns the total of the halts that have ended. It changes only after one, so a loop may watch it.
func RecordedHalts(view *fsm.View) time.Duration {
	return fsm.Get[*durationpb.Duration](view, haltedKey).AsDuration()
}

// Halted returns the total as of a draft, with any halt that no pulse has ended yet. Only the difference between two
// totals means anything, and only if KeepPulse ran in between. It is negative where the cluster's time was set back.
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

// RunTicks commits pulses until ctx ends. The extension runs it on the leader while it has timers to keep true,
// so that an idle cluster writes nothing.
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
