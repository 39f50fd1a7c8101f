package server

import (
	"cmp"
	"context"
	"slices"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/record"
)

// ban stores a node's key as banned, so that the node is refused from now on.
func ban(tx *fsm.Tx, peer pki.Peer) {
	if member := fsm.Get[*wire.Member](tx.View, peer.String()); member != nil {
		tx.Put(pki.Fingerprint(member.GetPublicKey()), "", &wire.Ban{Node: peer.Role + " " + peer.Name})
	}
}

func (e engine) RemoveServer(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	return e.removeServer(ctx, r, false)
}

func (e engine) ForceRemoveServer(ctx context.Context, r *api.Name) (*emptypb.Empty, error) {
	return e.removeServer(ctx, r, true)
}

// removeServer removes a server from Raft and bans it. It first has the remaining servers fetch the blobs that they lack. A blob may
// be on only a bare majority of the servers, and would otherwise have too few copies once this one has left.
func (e engine) removeServer(ctx context.Context, r *api.Name, force bool) (*emptypb.Empty, error) {
	if _, applied := e.state.View().Reply(callOf(ctx).requestID); applied {
		return &emptypb.Empty{}, nil // This is a retry of a call that has already removed the server.
	}
	peer := pki.Peer{Role: pki.Server, Name: r.GetName()}
	_, inRaft := e.raftServer(peer.Name)
	if !inRaft && fsm.Get[*wire.Member](e.state.View(), peer.String()) == nil {
		return nil, status.Errorf(codes.NotFound, "there is no server named %.80q; `holdco status` shows those there are", peer.Name)
	}
	staying, alive := 0, 0
	for _, raftPeer := range e.raftServers() {
		if name := string(raftPeer.ID); name != peer.Name && raftPeer.Suffrage == raft.Voter {
			staying++
			if name == e.name || e.isReachable(ctx, raftPeer) {
				alive++
			}
		}
	}
	switch {
	case staying == 0:
		return nil, status.Errorf(codes.FailedPrecondition, "%s is the cluster's only server; first add another", peer.Name)
	case alive <= staying/2:
		return nil, status.Errorf(codes.FailedPrecondition, "without %s, %d of %d servers would be running, which is no majority; first add a server, or remove a dead one",
			peer.Name, alive, staying)
	case peer.Name == e.name:
		_ = await(ctx, e.raft.LeadershipTransfer()) // Whether or not the transfer works, the caller retries.
		return nil, errNoLeader
	}
	if err := checkBlobsStay(e.checkAllBlobs(ctx), e.raftServers(), peer.Name); err != nil && !force {
		return nil, err
	}
	if await(ctx, e.raft.RemoveServer(raft.ServerID(peer.Name), 0, raftIOTimeout)) != nil {
		return nil, errNoLeader
	}
	reply := &emptypb.Empty{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		ban(tx, peer)
		tx.Delete(peer.String(), &wire.Member{})
		return AddEvent(tx, nil, record.Freeform("server_removed", map[string]any{"server": peer.Name}))
	})
}

// checkBlobsStay refuses a server's removal unless a majority of the remaining voters have every blob. A blob that all servers
// report as missing is already lost, and does not block the removal.
func checkBlobsStay(reports []*api.BlobReport, servers []raft.Server, leaving string) error {
	staying, whole, problem := 0, 0, ""
	for _, report := range reports {
		votes := func(raftPeer raft.Server) bool {
			return string(raftPeer.ID) == report.GetServer() && raftPeer.Suffrage == raft.Voter
		}
		if report.GetServer() == leaving || !slices.ContainsFunc(servers, votes) {
			continue
		}
		staying++
		if report.GetProblem() == "" {
			whole++
		}
		problem = cmp.Or(problem, report.GetProblem())
	}
	if whole > staying/2 {
		return nil
	}
	return status.Errorf(codes.FailedPrecondition, "%s may hold the only copy of a blob (%s); start it and try again, "+
		"or put the blob back from a backup. If it is gone for good, pass --force, and `holdco blob check` then lists what is lost", leaving, problem)
}

// isReachable reports whether another server can be reached right now. Gossip would take seconds to notice a change.
func (s *Server) isReachable(ctx context.Context, raftPeer raft.Server) bool {
	ctx, cancel := context.WithTimeout(ctx, raftSilenceTimeout)
	defer cancel()
	_, err := rpc.Reach(ctx, []string{string(raftPeer.Address)}, s.identity.ClientTLS(pki.Peer{Role: pki.Server, Name: string(raftPeer.ID)}, pki.GRPC))
	return err == nil
}

// RemoveHost bans the host at once. expireHosts then replaces the host's sandboxes, once its lease is sure to have ended.
func (e engine) RemoveHost(ctx context.Context, r *api.RemoveHostRequest) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	err := e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		peer := pki.Peer{Role: pki.Agent, Name: r.GetName()}
		host, err := find[*api.Host](tx.View, "host", peer.Name)
		if err != nil && fsm.Get[*wire.Member](tx.View, peer.String()) == nil {
			return err
		}
		held := sandboxesOn(tx.View, peer.Name)
		for _, sandbox := range held {
			if info := sandbox.GetInfo(); live(info) && !sandbox.GetWiring().GetMovable() && !r.GetForce() {
				return status.Errorf(codes.FailedPrecondition, "the sandbox %s is on %s, and can't move; remove it first, or pass --force to lose it", info.GetName(), peer.Name)
			}
		}
		ban(tx, peer)
		if len(held) == 0 || host.GetState() == wire.Down {
			return deleteHost(tx, peer.Name)
		}
		editHost(tx, peer.Name, func(host *api.Host) { host.State = wire.Removing })
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, e.state.Until(ctx, func(view *fsm.View) (bool, error) {
		return fsm.Get[*api.Host](view, r.GetName()).GetState() != wire.Removing, nil
	})
}
