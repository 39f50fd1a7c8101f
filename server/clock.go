package server

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file keeps all servers on one cluster time, so that time runs on smoothly across an election, whatever the machines' own
// clocks say.

const (
	clockSyncInterval = 2 * time.Second
	readClockTimeout  = 500 * time.Millisecond
)

// Now returns the cluster's time. Use it for every time that is stored, or compared with a stored time.
func (s *Server) Now() time.Time { return s.clock.Now() }

func (r replica) ReadClock(context.Context, *emptypb.Empty) (*wire.ClockReading, error) {
	return &wire.ClockReading{Set: r.clock.IsSet(), Offset: durationpb.New(r.clock.Offset()), Time: timestamppb.New(r.Now())}, nil
}

// runClockSync keeps a follower on the leader's time. On the leader, it steers the cluster's time toward the servers' machine
// clocks.
func (s *Server) runClockSync() {
	for pause := time.Duration(0); rpc.Sleep(s.runCtx, pause); {
		offsets := s.readClocks(s.runCtx)
		s.clockOffsets.Store(&offsets)
		if s.isLeader() {
			s.clock.Steer(majorityOffset(slices.Collect(maps.Values(offsets)), len(s.raftServers())), clockSyncInterval)
		}
		pause = clockSyncInterval
		if !s.clock.IsSet() {
			pause = readClockTimeout
		}
	}
}

// clockOffset returns how far a server's machine clock is ahead of the cluster's time, or nil if the server did not answer when
// last asked.
func (s *Server) clockOffset(server string) *durationpb.Duration {
	if offsets := s.clockOffsets.Load(); offsets != nil {
		if offset, known := (*offsets)[server]; known {
			return durationpb.New(offset)
		}
	}
	return nil
}

// takeOverClock makes a new leader's clock the cluster's, and must run before the term's first commit. A server that has only just
// started first asks the others for the time.
func (s *Server) takeOverClock(ctx context.Context) {
	if !s.clock.IsSet() {
		s.readClocks(ctx)
	}
	s.clock.Lead(lastTick(s.state.View()).AsTime())
}

// readClocks returns how far each server's machine clock is ahead of the cluster's time. It leaves out the servers that don't
// answer.
func (s *Server) readClocks(ctx context.Context) map[string]time.Duration {
	ctx, cancel := context.WithTimeout(ctx, readClockTimeout)
	defer cancel()
	others := s.otherServers()
	readings := inParallel(others, func(other raft.Server) *wire.ClockReading { return s.readClock(ctx, other) })
	offsets := map[string]time.Duration{s.name: s.clock.Offset()}
	for i, reading := range readings {
		if reading.GetSet() {
			offsets[string(others[i].ID)] = reading.GetOffset().AsDuration()
		}
	}
	return offsets
}

// readClock reads another server's clock, and follows it if that server leads or this server has no time yet. It returns nil if
// the server does not answer.
func (s *Server) readClock(ctx context.Context, raftPeer raft.Server) *wire.ClockReading {
	asked := time.Now()
	reading, _ := s.replicaOf(raftPeer).ReadClock(ctx, &emptypb.Empty{})
	if _, leader := s.raft.LeaderWithID(); reading.GetSet() && (leader == raftPeer.ID || !s.clock.IsSet()) {
		s.clock.Follow(reading.GetTime().AsTime(), asked)
	}
	return reading
}

// majorityOffset returns the largest offset by which a majority of the servers are all ahead, or all behind. So one wrong clock
// out of three has no effect.
func majorityOffset(offsets []time.Duration, servers int) time.Duration {
	majority := servers/2 + 1
	if len(offsets) < majority {
		return 0
	}
	slices.Sort(offsets)
	if ahead := offsets[len(offsets)-majority]; ahead > 0 {
		return ahead
	}
	return min(offsets[majority-1], 0)
}

// The rest of this file measures halts, which are the times in which the cluster could commit nothing. It may have had no leader or no quorum,
// its leader may have been stopped or out of disk, or it may have been off or later restored from a backup. The leader commits a
// tick, which is the current time, every second. A long gap between two ticks is added to a stored total. Both rows have
// Protobuf's well-known types, so that every release can store them.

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

// Halted returns the total length of all halts at the time of tx, including a halt that no tick has ended yet. Only the difference
// between two results is meaningful, and only if RunTicks ran between them. That difference is negative if the cluster's time was
// set back.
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

// RunTicks commits ticks until ctx ends. The extension runs it on the leader only while there are timers that must allow for
// halts, so that an idle cluster writes nothing.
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
