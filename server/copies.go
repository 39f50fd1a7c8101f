package server

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file lets only one copy of a node's data folder act. Two copies have the same key, so they are told apart by
// node.Folder's Instance. A restart keeps that; a copy, a move and a new boot don't.

// checkInstance refuses an agent while another copy of its folder has the host. A server of the first release
// passes no instance on, so nothing is checked while there is one.
func checkInstance(view *fsm.View, c call) error {
	if c.peer.Role != pki.Agent || Level(view) == 0 {
		return nil
	}
	if holder := fsm.Get[*wire.Member](view, c.peer.String()).GetInstance(); holder == "" || holder == c.instance {
		return nil
	}
	return status.Errorf(codes.AlreadyExists, "host %s is held by another copy of this data folder, at %s. If that has stopped, as in a reboot, this one takes over within %s. "+
		"If this machine is a clone, join it with a --name and an empty --data-dir of its own", c.peer.Name, fsm.Get[*api.Host](view, c.peer.Name).GetAddress(), downAfter)
}

// setInstance drafts which copy of an agent's folder has its host.
func setInstance(tx *fsm.Tx, peer pki.Peer, instance string) {
	member := fsm.Get[*wire.Member](tx.View, peer.String())
	if member != nil && member.GetInstance() != instance && Level(tx.View) > 0 {
		member = proto.CloneOf(member)
		member.Instance = instance
		tx.Put(peer.String(), "", member)
	}
}

// holdHost drafts that the caller has its host, unless another copy does.
func holdHost(tx *fsm.Tx, c call) error {
	if err := checkInstance(tx.View, c); err != nil {
		return err
	}
	setInstance(tx, c.peer, c.instance)
	return nil
}

// takeHost is holdHost for an agent that registers. It takes over a host that is down, since the other copy's
// lease has then ended, and each sandbox that it could go on with has a new epoch.
func takeHost(tx *fsm.Tx, c call) error {
	if host := fsm.Get[*api.Host](tx.View, c.peer.Name); host == nil || host.GetState() == wire.Down {
		if checkInstance(tx.View, c) != nil {
			tx.Claim(c.peer.Name, &api.Host{}) // so that this conflicts with a lease for the other copy
		}
		setInstance(tx, c.peer, c.instance)
	}
	return holdHost(tx, c)
}

func (n nodes) Leave(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	c := callOf(ctx)
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
		if err := checkInstance(tx.View, c); err != nil {
			return err
		}
		setInstance(tx, c.peer, "")
		return nil
	})
}

// runsElsewhere reports whether a server of this name, but not this instance, answers at an address.
func (s *Server) runsElsewhere(ctx context.Context, name, address, instance string) bool {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	conn, err := rpc.Dial([]string{address}, rpc.Options{TLS: s.identity.ClientTLS(pki.Peer{Role: pki.Server, Name: name}, pki.GRPC)})
	if err != nil {
		return false
	}
	defer conn.Close()
	state, err := wire.NewReplicaClient(conn).Describe(ctx, &emptypb.Empty{})
	return (err == nil || status.Code(err) == codes.Unimplemented) && state.GetInstance() != instance
}

func serverCopyMessage(name, address string) string {
	return fmt.Sprintf("server %s is running at %s, from another copy of this data folder. To move it here, stop that one and delete its folder. "+
		"If this machine is a clone, join it with a --name and an empty --data-dir of its own", name, address)
}

// checkOnlyCopy fails if another copy of this server runs at an address that it, or any other server, has for it.
// That must be known before it takes part in Raft, where two copies could each give its vote.
func (s *Server) checkOnlyCopy(ctx context.Context) error {
	var mu sync.Mutex
	var done sync.WaitGroup
	addresses := map[string]bool{}
	for _, seat := range s.seats() {
		done.Go(func() {
			address := string(seat.Address)
			if seat.ID != raft.ServerID(s.name) {
				address = s.describeSeat(ctx, seat).GetSeats()[s.name]
			}
			mu.Lock()
			defer mu.Unlock()
			addresses[address] = true
		})
	}
	done.Wait()
	for address := range addresses {
		if address != "" && address != s.config.Address && s.runsElsewhere(ctx, s.name, address, s.config.Folder.Instance) {
			return errors.New(serverCopyMessage(s.name, address))
		}
	}
	return nil
}
