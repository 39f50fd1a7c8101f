package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/diskroom"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// This file is what servers tell each other of themselves: their release, and whether they have caught up.

const (
	// describeTimeout is how long a server has to answer before it counts as away.
	describeTimeout = 2 * time.Second
	// maxLag is how old a follower's state may be for it to count as caught up.
	maxLag = 3 * time.Second
)

func (r replica) Describe(ctx context.Context, _ *emptypb.Empty) (*wire.ServerState, error) {
	r.yieldToCopy(ctx)
	return r.describe(), nil
}

func (s *Server) describe() *wire.ServerState {
	state := &wire.ServerState{Release: s.config.Release, Level: level.Current, CaughtUp: s.caughtUp(), Instance: s.config.Folder.Instance, Seats: map[string]string{}}
	state.Problem = s.copyProblem()
	if state.Problem == "" && diskroom.Of(s.config.Folder.Dir).Free < blobFloor {
		state.Problem = "its disk is nearly full; " + s.diskFix()
	}
	for _, seat := range s.raftServers() {
		state.Seats[string(seat.ID)] = string(seat.Address)
	}
	return state
}

// describePeer asks another server. It returns nil if that does not answer.
func (s *Server) describePeer(ctx context.Context, seat raft.Server) (state *wire.ServerState) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	peer, err := s.replicaOf(seat)
	if err == nil {
		state, err = peer.Describe(ctx, &emptypb.Empty{})
	}
	if status.Code(err) == codes.Unimplemented {
		return &wire.ServerState{Release: level.FirstRelease}
	}
	return state
}

// describeServers asks all servers at once.
func (s *Server) describeServers(ctx context.Context) (servers []*api.Server) {
	var done sync.WaitGroup
	defer done.Wait()
	for _, seat := range s.raftServers() {
		server := &api.Server{Name: string(seat.ID), Address: string(seat.Address), Voter: seat.Suffrage == raft.Voter}
		servers = append(servers, server)
		done.Go(func() {
			state := s.describe()
			if server.GetName() != s.name {
				state = s.describePeer(ctx, seat)
			}
			server.Release, server.Level, server.Problem = state.GetRelease(), state.GetLevel(), state.GetProblem()
			server.Healthy = state != nil && server.GetProblem() == "" && s.gossip.Alive(pki.Peer{Role: pki.Server, Name: server.GetName()})
			if state.GetLevel() > 0 {
				server.CaughtUp = &state.CaughtUp
				server.Healthy = server.GetHealthy() && state.GetCaughtUp()
			}
		})
	}
	return servers
}

// caughtUp reports whether this server's state is no more than moments old.
func (s *Server) caughtUp() bool {
	at := s.transport.caughtUpAt.Load()
	return s.isLeader() || at != nil && time.Since(*at) < maxLag
}

// watchedTransport notes when this server last had all that its leader had committed. Raft itself tells a follower
// only how much of its own log is committed, so one that is far behind would seem current.
type watchedTransport struct {
	*raft.NetworkTransport
	calls      chan raft.RPC
	caughtUpAt atomic.Pointer[time.Time]
}

func (t *watchedTransport) Consumer() <-chan raft.RPC { return t.calls }

// forwardCalls hands other servers' calls to Raft until ctx ends. A leader sends its commit index several times a second.
func (t *watchedTransport) forwardCalls(ctx context.Context, applied func() uint64) {
	var committed uint64
	for {
		var call raft.RPC
		select {
		case call = <-t.NetworkTransport.Consumer():
		case <-ctx.Done():
			return
		}
		if entries, ok := call.Command.(*raft.AppendEntriesRequest); ok && entries.LeaderCommitIndex > 0 {
			if committed > 0 && applied() >= committed {
				t.caughtUpAt.Store(new(time.Now()))
			}
			committed = entries.LeaderCommitIndex
		}
		select {
		case t.calls <- call:
		case <-ctx.Done():
			return
		}
	}
}
