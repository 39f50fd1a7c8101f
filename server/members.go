package server

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/fsm"
	"holdco/internal/names"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// caughtUp is how many entries a new server may lag by when it gets its vote.
const caughtUp = 64

func (n nodes) Join(ctx context.Context, r *wire.JoinRequest) (*wire.JoinResponse, error) {
	if err := names.Check("node", r.GetName()); err != nil {
		return nil, invalid(err)
	}
	peer := pki.Peer{Role: r.GetRole(), Name: r.GetName()}
	var certificate []byte
	err := n.Update(ctx, func(tx *fsm.Tx) error {
		stored, err := liveToken(tx.View, r.GetSecret(), tx.Now)
		if err != nil {
			return err
		}
		if stored.GetRole() != peer.Role || !joins(peer.Role) {
			return status.Errorf(codes.PermissionDenied, "the token is for the role %s; make one with `holdco token create --role server` or `--role agent`", stored.GetRole())
		}
		if certificate, err = n.issue(peer, r.GetPublicKey()); err != nil {
			return invalid(err)
		}
		if err := checkBan(tx.View, pki.Fingerprint(r.GetPublicKey())); err != nil {
			return err
		}
		member := fsm.Get[*wire.Member](tx.View, peer.String())
		if member != nil && bytes.Equal(member.GetPublicKey(), r.GetPublicKey()) {
			return nil // it missed the reply, or its certificate has expired
		}
		if _, seated := n.seat(peer.Name); member != nil || seated && peer.Role == pki.Server {
			kind := map[string]string{pki.Server: "server", pki.Agent: "host"}[peer.Role]
			return status.Errorf(codes.AlreadyExists, "the cluster has a %s named %s already; choose another with --name, "+
				"start that one from its own --data-dir, or first run `holdco %[1]s remove %[2]s`", kind, peer.Name)
		}
		tx.Put(peer.String(), "", &wire.Member{PublicKey: r.GetPublicKey()})
		return spendToken(tx, r.GetSecret(), stored)
	})
	if err != nil {
		return nil, err
	}
	reply := &wire.JoinResponse{Certificate: certificate, Ca: n.identity.CA, GossipKey: n.identity.GossipKey, Servers: n.serverAddresses()}
	if peer.Role == pki.Server {
		reply.CaKey, reply.SealKey, reply.Bucket = n.identity.CAKey, n.identity.SealKey, n.config.Folder.Bucket
	} else {
		reply.Record = fsm.Get[*wire.RecordHead](n.state.View(), peer.Name)
	}
	return reply, nil
}

// Announce seats a server without a vote first. Were it a voter at once, one that the leader can't
// reach could cost the cluster its majority.
func (n nodes) Announce(ctx context.Context, r *wire.AnnounceRequest) (*wire.AnnounceResponse, error) {
	name := callOf(ctx).peer.Name
	id, address := raft.ServerID(name), raft.ServerAddress(r.GetAddress())
	for _, other := range n.seats() {
		if other.Address == address && other.ID != id {
			return nil, status.Errorf(codes.AlreadyExists, "server %s has the address %s already; give this one another --listen or --advertise", other.ID, address)
		}
	}
	seat, seated := n.seat(name)
	voter := seated && seat.Suffrage == raft.Voter
	var change raft.Future
	switch {
	case !seated || seat.Address != address:
		change = n.raft.AddNonvoter(id, address, 0, raftIOTimeout) // a voter stays one
	case !voter && r.GetIndex() > 0 && r.GetIndex()+caughtUp >= n.raft.LastIndex():
		change, voter = n.raft.AddVoter(id, address, 0, raftIOTimeout), true
	}
	if change != nil && await(ctx, change) != nil {
		return nil, errNoLeader
	}
	return &wire.AnnounceResponse{Voter: voter}, n.Update(ctx, func(tx *fsm.Tx) error {
		if member := fsm.Get[*wire.Member](tx.View, callOf(ctx).peer.String()); member.GetHttp() != r.GetHttp() {
			// The first server never joined, so it has no row until now.
			key := member.GetPublicKey()
			if name == n.name {
				key = n.identity.PublicKey()
			}
			tx.Put(callOf(ctx).peer.String(), "", &wire.Member{PublicKey: key, Http: r.GetHttp()})
		}
		return nil
	})
}

// Ready returns once this server has a vote at its present address. It waits for as long as the
// cluster has no leader.
func (s *Server) Ready(ctx context.Context) error {
	conn, err := rpc.Dial(s.knownServers(), rpc.Options{TLS: s.identity.ClientTLS(pki.Peer{Role: pki.Server}, pki.GRPC)})
	if err != nil {
		return err
	}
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
	if seat, seated := s.seat(s.name); seated && seat.Suffrage != raft.Voter {
		// A voter counts toward the majority that holds each blob, so it gets them first.
		if err := s.copyBlobs(ctx); err != nil {
			return false, err
		}
	} else if !seated {
		index = 0
	}
	reply, err := leader.Announce(ctx, &wire.AnnounceRequest{Address: s.config.Address, Index: index, Http: s.config.Ports.Monitored(s.config.Address)})
	return reply.GetVoter(), err
}

func (s *Server) seat(name string) (raft.Server, bool) {
	for _, seat := range s.seats() {
		if string(seat.ID) == name {
			return seat, true
		}
	}
	return raft.Server{}, false
}

func (s *Server) serverAddresses() []string {
	var addresses []string
	for _, seat := range s.seats() {
		addresses = append(addresses, string(seat.Address))
	}
	return addresses
}

// knownServers is every address at which a server may be, whether or not this one has a seat yet.
func (s *Server) knownServers() []string {
	addresses := s.serverAddresses()
	if len(addresses) == 0 {
		return s.config.Folder.Servers
	}
	addresses = slices.Concat(addresses, s.gossip.Servers(), []string{s.config.Folder.Local})
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
