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

// ban drafts a node's removal. Its name is free again.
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

// removeServer first has the servers that stay fetch the blobs that they lack, since the one that goes
// may be part of the only majority that has one.
func (e engine) removeServer(ctx context.Context, r *api.Name, force bool) (*emptypb.Empty, error) {
	if _, applied := e.state.View().Reply(callOf(ctx).requestID); applied {
		return &emptypb.Empty{}, nil // a repeat, which would find no such server
	}
	peer := pki.Peer{Role: pki.Server, Name: r.GetName()}
	_, seated := e.raftServer(peer.Name)
	if !seated && fsm.Get[*wire.Member](e.state.View(), peer.String()) == nil {
		return nil, status.Errorf(codes.NotFound, "there is no server named %.80q; `holdco status` shows those there are", peer.Name)
	}
	staying, alive := 0, 0
	for _, seat := range e.raftServers() {
		if name := string(seat.ID); name != peer.Name && seat.Suffrage == raft.Voter {
			if staying++; name == e.name || e.isReachable(ctx, seat) {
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
		_ = await(ctx, e.raft.LeadershipTransfer()) // either way the caller repeats the call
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
		return addEvent(tx, nil, record.Freeform("server_removed", map[string]any{"server": peer.Name}))
	})
}

// checkBlobsStay refuses a server's removal unless most of the voters that stay now have every blob. One that all
// servers say they lack is lost already, and holds nothing up.
func checkBlobsStay(reports []*api.BlobReport, seats []raft.Server, leaving string) error {
	staying, whole, problem := 0, 0, ""
	for _, report := range reports {
		votes := func(seat raft.Server) bool {
			return string(seat.ID) == report.GetServer() && seat.Suffrage == raft.Voter
		}
		if report.GetServer() == leaving || !slices.ContainsFunc(seats, votes) {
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

// isReachable reports whether another server can be reached just now. Gossip takes seconds to notice.
func (s *Server) isReachable(ctx context.Context, seat raft.Server) bool {
	ctx, cancel := context.WithTimeout(ctx, raftSilenceTimeout)
	defer cancel()
	_, err := rpc.Reach(ctx, []string{string(seat.Address)}, s.identity.ClientTLS(pki.Peer{Role: pki.Server, Name: string(seat.ID)}, pki.GRPC))
	return err == nil
}

// RemoveHost locks the host out in the first commit. Its sandboxes are replaced only once its lease is
// sure to have ended, which watchHosts sees to.
func (e engine) RemoveHost(ctx context.Context, r *api.RemoveHostRequest) (*emptypb.Empty, error) {
	reply := &emptypb.Empty{}
	err := e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		peer := pki.Peer{Role: pki.Agent, Name: r.GetName()}
		host, err := findHost(tx.View, peer.Name)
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
		editHost(tx, host, func(host *api.Host) { host.State = wire.Removing })
		return nil
	})
	if err != nil {
		return nil, err
	}
	return reply, e.state.Until(ctx, func(view *fsm.View) (bool, error) {
		return fsm.Get[*api.Host](view, r.GetName()).GetState() != wire.Removing, nil
	})
}
