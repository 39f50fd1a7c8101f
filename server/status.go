package server

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/diskroom"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

func (e engine) GetStatus(ctx context.Context, _ *emptypb.Empty) (*api.Status, error) {
	reply := &api.Status{Leader: e.name, ClusterId: e.identity.ClusterID(), Hosts: e.hostsForUsers(ctx), Time: timestamppb.New(e.Now())}
	e.addReleases(ctx, reply)
	for _, server := range reply.GetServers() {
		server.ClockOffset = e.clockOffset(server.GetName())
	}
	return reply, nil
}

func hasRelease(server *api.Server) bool { return server.GetRelease() != "" }

// addReleases adds each node's version, and the note about pending upgrades, to a status. A follower also calls it on the leader's
// reply, because a leader of the first release leaves both out.
func (s *Server) addReleases(ctx context.Context, reply *api.Status) {
	reply.Servers = s.describeServers(ctx)
	for _, host := range reply.GetHosts() {
		host.Release = cmp.Or(host.GetRelease(), level.FirstRelease)
	}
	reply.Upgrade = upgradeNote(reply)
}

func (e engine) ListTargets(context.Context, *emptypb.Empty) (*api.ListTargetsResponse, error) {
	view, reply := e.state.View(), &api.ListTargetsResponse{}
	add := func(role, name, address string) {
		labels := map[string]string{"role": role, "node": name}
		address, secure := strings.CutPrefix(address, "https://")
		if secure {
			labels["__scheme__"] = "https"
		}
		if address != "" {
			reply.Targets = append(reply.Targets, &api.Target{Targets: []string{address}, Labels: labels})
		}
	}
	for _, raftPeer := range e.raftServers() {
		peer := pki.Peer{Role: pki.Server, Name: string(raftPeer.ID)}
		add(peer.Role, peer.Name, fsm.Get[*wire.Member](view, peer.String()).GetHttp())
	}
	for _, host := range fsm.List[*api.Host](view, "") {
		add(pki.Agent, host.GetName(), host.GetHttp())
	}
	reply.Targets = dropSharedAddresses(reply.Targets)
	return reply, nil
}

// dropSharedAddresses removes the targets whose address several nodes have, such as a loopback address on different machines.
// Scraping that address would report one node's figures under each of their names.
func dropSharedAddresses(targets []*api.Target) []*api.Target {
	nodes := map[string]int{}
	for _, target := range targets {
		nodes[target.GetTargets()[0]]++
	}
	return slices.DeleteFunc(targets, func(target *api.Target) bool { return nodes[target.GetTargets()[0]] > 1 })
}

const (
	// describeTimeout is how long a server has to answer before it counts as unreachable.
	describeTimeout = 2 * time.Second
	// maxLag is how old a follower's state may be for it to count as caught up.
	maxLag = 3 * time.Second
)

// Describe tells another server which release this server runs, and whether this server has caught up with the leader.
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
func (s *Server) describePeer(ctx context.Context, raftPeer raft.Server) *wire.ServerState {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	state, err := s.replicaOf(raftPeer).Describe(ctx, &emptypb.Empty{})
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

// watchedTransport wraps Raft's transport, to track when this follower was last caught up with its leader. Raft's own API can't tell:
// it reports only how much of the follower's own log is committed, so a follower that lacks many entries would seem current.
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
