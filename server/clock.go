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

	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file keeps all servers on one shared time, the cluster's time. That time does not jump at an election, even if the clocks
// of the servers' machines disagree.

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

// takeOverClock makes a new leader's clock the source of the cluster's time, and must run before the term's first commit. A server
// that has only just started does not know the cluster's time yet, so it first asks the other servers.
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

// readClock returns another server's clock reading, or nil if that server does not answer. It also sets this server's clock from
// the reading, if the other server leads or this server's clock has not been set yet.
func (s *Server) readClock(ctx context.Context, raftPeer raft.Server) *wire.ClockReading {
	asked := time.Now()
	reading, _ := s.replicaOf(raftPeer).ReadClock(ctx, &emptypb.Empty{})
	if _, leader := s.raft.LeaderWithID(); reading.GetSet() && (leader == raftPeer.ID || !s.clock.IsSet()) {
		s.clock.Follow(reading.GetTime().AsTime(), asked)
	}
	return reading
}

// majorityOffset returns how far to correct the cluster's time, given how far each server's machine clock is ahead of it. The result
// is the largest amount by which a majority are all ahead, or all behind. So one wrong clock out of three has no effect.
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
