package server

import (
	"context"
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

// This file has servers report their own state to each other: their release, and whether they have caught up with the leader.

const (
	// describeTimeout is how long a server has to answer before it counts as unreachable.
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
	for _, raftPeer := range s.raftServers() {
		state.Seats[string(raftPeer.ID)] = string(raftPeer.Address)
	}
	return state
}

// describePeer asks another server for its state. It returns nil if the server does not answer.
func (s *Server) describePeer(ctx context.Context, raftPeer raft.Server) (state *wire.ServerState) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	peer, err := s.replicaOf(raftPeer)
	if err == nil {
		state, err = peer.Describe(ctx, &emptypb.Empty{})
	}
	if status.Code(err) == codes.Unimplemented {
		return &wire.ServerState{Release: level.FirstRelease}
	}
	return state
}

// describeServers returns the status of every server, asking them in parallel.
func (s *Server) describeServers(ctx context.Context) []*api.Server {
	return inParallel(s.raftServers(), func(raftPeer raft.Server) *api.Server {
		server := &api.Server{Name: string(raftPeer.ID), Address: string(raftPeer.Address), Voter: raftPeer.Suffrage == raft.Voter}
		state := s.describe()
		if server.GetName() != s.name {
			state = s.describePeer(ctx, raftPeer)
		}
		server.Release, server.Level, server.Problem = state.GetRelease(), state.GetLevel(), state.GetProblem()
		server.Healthy = state != nil && server.GetProblem() == "" && s.gossip.Alive(pki.Peer{Role: pki.Server, Name: server.GetName()})
		if state.GetLevel() > 0 {
			server.CaughtUp = &state.CaughtUp
			server.Healthy = server.GetHealthy() && state.GetCaughtUp()
		}
		return server
	})
}

// caughtUp reports whether this server leads, or had applied all of the leader's commits within the last maxLag.
func (s *Server) caughtUp() bool {
	at := s.transport.caughtUpAt.Load()
	return s.isLeader() || at != nil && time.Since(*at) < maxLag
}

// watchedTransport wraps Raft's transport, to track when this server last had applied everything that its leader had committed.
// Raft's own API tells a follower only how much of its own log is committed, so a follower that is far behind would seem current.
type watchedTransport struct {
	*raft.NetworkTransport
	calls      chan raft.RPC
	caughtUpAt atomic.Pointer[time.Time]
}

func (t *watchedTransport) Consumer() <-chan raft.RPC { return t.calls }

// forwardCalls passes other servers' calls to Raft until ctx ends, and reads the leader's commit index from them. A leader sends
// that index several times a second.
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
