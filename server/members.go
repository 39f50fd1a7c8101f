package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/fsm"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// maxVoterLag is how many log entries a new server may be behind when it is made a voter.
const maxVoterLag = 64

// Announce adds the calling server to Raft's configuration, or updates its address there. A new server is a non-voter until it has
// caught up. If it were a voter at once and proved unreachable, the other voters might no longer be a majority.
func (n nodes) Announce(ctx context.Context, r *wire.AnnounceRequest) (*wire.AnnounceResponse, error) {
	if err := checkServerLevel(n.state.View(), r.GetLevel()); err != nil {
		return nil, err
	}
	name := callOf(ctx).peer.Name
	id, address := raft.ServerID(name), raft.ServerAddress(r.GetAddress())
	for _, other := range n.raftServers() {
		if other.Address == address && other.ID != id {
			return nil, status.Errorf(codes.AlreadyExists, "server %s has the address %s already; give this one another --listen or --advertise", other.ID, address)
		}
	}
	raftPeer, known := n.raftServer(name)
	if known && raftPeer.Address != address && n.runsElsewhere(ctx, name, string(raftPeer.Address), r.GetInstance(), rpc.Options{}) {
		return nil, status.Error(codes.AlreadyExists, serverCopyMessage(name, string(raftPeer.Address)))
	}
	voter := known && raftPeer.Suffrage == raft.Voter
	var change raft.Future
	switch {
	case !known || raftPeer.Address != address:
		change = n.raft.AddNonvoter(id, address, 0, raftIOTimeout) // For a voter, this only changes the address.
	case !voter && r.GetIndex() > 0 && r.GetIndex()+maxVoterLag >= n.raft.LastIndex():
		change, voter = n.raft.AddVoter(id, address, 0, raftIOTimeout), true
	}
	if change != nil && await(ctx, change) != nil {
		return nil, errNoLeader
	}
	return &wire.AnnounceResponse{Voter: voter}, n.Update(ctx, func(tx *fsm.Tx) error {
		if member := fsm.Get[*wire.Member](tx.View, callOf(ctx).peer.String()); member.GetHttp() != r.GetHttp() {
			// The cluster's first server never joined, so it has no Member row until now.
			key := member.GetPublicKey()
			if name == n.name {
				key = n.identity.PublicKey()
			}
			tx.Put(callOf(ctx).peer.String(), "", &wire.Member{PublicKey: key, Http: r.GetHttp()})
		}
		return nil
	})
}

// Ready returns once this server is a voter at its current address. It waits for as long as the cluster has no leader.
func (s *Server) Ready(ctx context.Context) error {
	conn := rpc.Dial(s.knownServers(), rpc.Options{TLS: s.identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC)})
	defer conn.Close()
	nextWarning := time.Now().Add(10 * time.Second)
	for {
		conn.SetServers(s.knownServers())
		voter, err := s.announce(ctx, wire.NewNodesClient(conn))
		if voter || err != nil && status.Code(err) != codes.Unavailable {
			return err
		}
		if time.Now().After(nextWarning) {
			nextWarning = time.Now().Add(time.Minute)
			if err != nil {
				s.log.Warn("waiting for a leader", "cause", status.Convert(err).Message())
			} else {
				s.log.Warn("waiting to catch up; if this lasts, check that the other servers can reach this one, or set --advertise", "address", s.config.Address)
			}
		}
		if !rpc.Sleep(ctx, 25*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (s *Server) announce(ctx context.Context, leader wire.NodesClient) (voter bool, err error) {
	index := s.raft.LastIndex()
	if raftPeer, known := s.raftServer(s.name); known && raftPeer.Suffrage != raft.Voter {
		// Each blob must be on a majority of the voters, so this server copies the blobs before it asks to become a voter.
		if err := s.blobs.CatchUp(ctx); err != nil {
			return false, err
		}
	} else if !known {
		index = 0
	}
	reply, err := leader.Announce(ctx, &wire.AnnounceRequest{Address: s.config.Address, Index: index, Http: s.config.Ports.MetricsAddress(s.config.Address),
		Level: level.Current, Instance: s.config.Folder.Instance})
	return reply.GetVoter(), err
}

func (s *Server) raftServer(name string) (raft.Server, bool) {
	for _, raftPeer := range s.raftServers() {
		if string(raftPeer.ID) == name {
			return raftPeer, true
		}
	}
	return raft.Server{}, false
}

func (s *Server) otherServers() []raft.Server {
	return slices.DeleteFunc(slices.Clone(s.raftServers()), func(raftPeer raft.Server) bool { return string(raftPeer.ID) == s.name })
}

// inParallel calls ask for all items at once, and returns the results in the items' order.
func inParallel[T, R any](items []T, ask func(T) R) []R {
	results := make([]R, len(items))
	var done sync.WaitGroup
	for i, item := range items {
		done.Go(func() { results[i] = ask(item) })
	}
	done.Wait()
	return results
}

// replicaOf returns a client for calls to another server.
func (s *Server) replicaOf(raftPeer raft.Server) wire.ReplicaClient {
	return wire.NewReplicaClient(s.peers.Get(pki.Peer{Role: pki.Server, Name: string(raftPeer.ID)}, string(raftPeer.Address)))
}

func (s *Server) serverAddresses() []string {
	var addresses []string
	for _, raftPeer := range s.raftServers() {
		addresses = append(addresses, string(raftPeer.Address))
	}
	return addresses
}

// knownServers returns every address at which a server may be found. It works before this server has received Raft's
// configuration.
func (s *Server) knownServers() []string {
	addresses := s.serverAddresses()
	if len(addresses) == 0 {
		return s.config.Folder.Servers
	}
	addresses = slices.Concat(addresses, s.gossip.Servers(), []string{s.config.Folder.Local})
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
