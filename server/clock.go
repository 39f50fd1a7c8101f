package server

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file keeps the servers on one time, so that it goes on across an election whatever their machines' clocks say.

const (
	clockSyncInterval = 2 * time.Second
	readClockTimeout  = 500 * time.Millisecond
)

// Now returns the cluster's time. Whatever is stored, or compared with what is stored, goes by it.
func (s *Server) Now() time.Time { return s.clock.Now() }

func (r replica) ReadClock(context.Context, *emptypb.Empty) (*wire.ClockReading, error) {
	return &wire.ClockReading{Set: r.clock.IsSet(), Offset: durationpb.New(r.clock.Offset()), Time: timestamppb.New(r.Now())}, nil
}

// runClockSync follows the leader's time, or on the leader steers it toward the servers' machines.
func (s *Server) runClockSync() {
	for {
		offsets := s.readClocks(s.runCtx)
		s.clockOffsets.Store(&offsets)
		if s.isLeader() {
			s.clock.Steer(majorityOffset(slices.Collect(maps.Values(offsets)), len(s.raftServers())), clockSyncInterval)
		}
		pause := clockSyncInterval
		if !s.clock.IsSet() {
			pause = readClockTimeout
		}
		if !rpc.Sleep(s.runCtx, pause) {
			return
		}
	}
}

// clockOffset is nil for a server that did not answer when last asked.
func (s *Server) clockOffset(server string) *durationpb.Duration {
	if offsets := s.clockOffsets.Load(); offsets != nil {
		if offset, known := (*offsets)[server]; known {
			return durationpb.New(offset)
		}
	}
	return nil
}

// takeOverClock comes before a term's first change. A server that has only just started asks the others for the time.
func (s *Server) takeOverClock(ctx context.Context) {
	if !s.clock.IsSet() {
		s.readClocks(ctx)
	}
	s.clock.Lead(lastTick(s.state.View()).AsTime())
}

// readClocks returns how far ahead each server's machine is, of those that answer.
func (s *Server) readClocks(ctx context.Context) map[string]time.Duration {
	ctx, cancel := context.WithTimeout(ctx, readClockTimeout)
	defer cancel()
	offsets := map[string]time.Duration{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, seat := range s.otherServers() {
		calls.Go(func() {
			if reading := s.readClock(ctx, seat); reading.GetSet() {
				mu.Lock()
				defer mu.Unlock()
				offsets[string(seat.ID)] = reading.GetOffset().AsDuration()
			}
		})
	}
	calls.Wait()
	offsets[s.name] = s.clock.Offset()
	return offsets
}

// readClock returns nil if the server does not answer.
func (s *Server) readClock(ctx context.Context, seat raft.Server) *wire.ClockReading {
	peer, err := s.replicaOf(seat)
	if err != nil {
		return nil
	}
	asked := time.Now()
	reading, _ := peer.ReadClock(ctx, &emptypb.Empty{})
	if _, leader := s.raft.LeaderWithID(); reading.GetSet() && (leader == seat.ID || !s.clock.IsSet()) {
		s.clock.Follow(reading.GetTime().AsTime(), asked)
	}
	return reading
}

// majorityOffset returns how far a majority of the seats are ahead, or behind, at the least. One wrong clock
// among three so moves nothing.
func majorityOffset(offsets []time.Duration, seats int) time.Duration {
	majority := seats/2 + 1
	if len(offsets) < majority {
		return 0
	}
	slices.Sort(offsets)
	if ahead := offsets[len(offsets)-majority]; ahead > 0 {
		return ahead
	}
	return min(offsets[majority-1], 0)
}
