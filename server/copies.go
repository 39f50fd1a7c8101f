package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file lets only one copy of a node's data folder act as the node, as when a machine is cloned. Two copies have the same key,
// so they are told apart by an instance id, node.Folder.Instance. That id survives a restart of the process, but changes when the
// folder is copied or moved, or the machine reboots. The copy that may act as a host is called the host's holder, and the leader
// refuses every other copy. Of two copies of a server, the one that starts later stops itself.

// checkInstance refuses an agent's call while another copy of its data folder is registered as the host. It checks nothing until every
// server is upgraded, because a server of the first release drops the caller's instance id when it forwards a call.
func checkInstance(view *fsm.View, c call) error {
	if c.peer.Role != pki.Agent || Level(view) == 0 {
		return nil
	}
	if holder := fsm.Get[*wire.Member](view, c.peer.String()).GetInstance(); holder == "" || slices.Contains([]string{c.instance, c.run, c.lastRun}, holder) {
		return nil
	}
	return status.Errorf(codes.AlreadyExists, "host %s is held by another copy of this data folder, at %s. If that has stopped, as in a reboot, this one takes over within %s. "+
		"If this machine is a clone, join it with a --name and an empty --data-dir of its own", c.peer.Name, fsm.Get[*api.Host](view, c.peer.Name).GetAddress(), c.term.leases.downAfter())
}

// setInstance stores the id of the one copy of an agent's data folder that may act as the host.
func setInstance(tx *fsm.Tx, peer pki.Peer, instance string) {
	member := fsm.Get[*wire.Member](tx.View, peer.String())
	if member != nil && member.GetInstance() != instance && Level(tx.View) > 0 {
		member = proto.CloneOf(member)
		member.Instance = instance
		tx.Put(peer.String(), "", member)
	}
}

// holdHost registers the calling agent as the one that may act as its host. holder is the id by which the agent will be recognized:
// its instance id, or its run id (see Leave). holdHost fails if another copy of the data folder is registered as the host.
func holdHost(tx *fsm.Tx, c call, holder string) error {
	if err := checkInstance(tx.View, c); err != nil {
		return err
	}
	setInstance(tx, c.peer, holder)
	return nil
}

// takeHost is like holdHost, but may also take the host over from another copy of the data folder, if the host is marked down. That is
// safe because the other copy's lease has then ended, and its movable sandboxes have been taken from it. Register calls takeHost.
func takeHost(tx *fsm.Tx, c call, address string) error {
	host := fsm.Get[*api.Host](tx.View, c.peer.Name)
	if checkInstance(tx.View, c) == nil || host != nil && host.GetState() != wire.Down {
		return holdHost(tx, c, c.instance)
	}
	for _, sandbox := range sandboxesOn(tx.View, c.peer.Name) {
		if live(sandbox.GetInfo()) && address != host.GetAddress() {
			return status.Errorf(codes.AlreadyExists, "host %s was last held by another copy of this data folder, at %s, and only that has the sandbox %s. "+
				"Start that copy, or give the sandbox up with `holdco sandbox rm`", c.peer.Name, host.GetAddress(), sandbox.GetInfo().GetName())
		}
	}
	tx.Claim(c.peer.Name, &api.Host{}) // The claim makes this transaction conflict with a lease renewal by the other copy.
	setInstance(tx, c.peer, c.instance)
	return nil
}

// Leave is called by an agent that stops cleanly, so that the next agent can act as the host at once, even if a reboot or a move has
// changed the instance id. It stores the id of the agent's process (its run id), which the agent also saves in its data folder. The
// next agent presents that id. A copy of the folder that was made earlier lacks the id, and so can't take over.
func (n nodes) Leave(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	c := callOf(ctx)
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error { return holdHost(tx, c, c.run) })
}

const (
	formerAddressInterval = 2 * time.Second
	// yieldWithin is how long after its start a server will shut itself down on finding that another copy of it is running. After
	// that time it keeps running, because hosts may have started to rely on it.
	yieldWithin = 10 * time.Second
	// forgetCopyAfter is how long after a copy was last seen it is still assumed to be running.
	forgetCopyAfter = 10 * time.Second
)

type copySighting struct {
	address string
	at      time.Time
}

// copyProblem returns a message about another running copy of this server, or "" if none was seen recently. A copy normally stops
// itself on finding another, but both keep running if both had been up for longer than yieldWithin by then.
func (s *Server) copyProblem() string {
	seen := s.otherCopy.Load()
	if seen == nil || time.Since(seen.at) > forgetCopyAfter {
		return ""
	}
	return fmt.Sprintf("another copy of its data folder runs at %s, and each keeps changes that the other lacks; "+
		"stop the one that the hosts don't follow, and delete its folder", seen.address)
}

// runsElsewhere reports whether a server with this name, but with another instance id, answers at an address.
func (s *Server) runsElsewhere(ctx context.Context, name, address, instance string, options rpc.Options) bool {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	options.TLS = s.identity.ClientTLS(pki.Peer{Role: pki.Server, Name: name}, pki.GRPC)
	conn := rpc.Dial([]string{address}, options)
	defer conn.Close()
	state, err := wire.NewReplicaClient(conn).Describe(ctx, &emptypb.Empty{})
	return (err == nil || status.Code(err) == codes.Unimplemented) && state.GetInstance() != instance
}

func serverCopyMessage(name, address string) string {
	return fmt.Sprintf("server %s is running at %s, from another copy of this data folder. To move it here, stop that one and delete its folder. "+
		"If this machine is a clone, join it with a --name and an empty --data-dir of its own", name, address)
}

// checkOnlyCopy fails if another copy of this server runs at any address that a Raft configuration lists for it. The check must
// come before the server takes part in Raft, where two copies could cast two votes under one name.
func (s *Server) checkOnlyCopy(ctx context.Context) error {
	addresses := inParallel(s.raftServers(), func(server raft.Server) string {
		if string(server.ID) == s.name {
			return string(server.Address)
		}
		return s.describePeer(ctx, server).GetSeats()[s.name]
	})
	slices.Sort(addresses)
	for _, address := range slices.Compact(addresses) {
		if address != "" && address != s.config.Address && s.runsElsewhere(ctx, s.name, address, s.config.Folder.Instance, rpc.Options{}) {
			return errors.New(serverCopyMessage(s.name, address))
		}
	}
	return nil
}

// watchFormerAddresses runs on a cluster's only server, after its address has changed. An old copy that starts at a former address
// has no peer from which to learn that this server is running. So this server keeps calling its former addresses with its instance
// id, and such a call makes the old copy stop (see yieldToCopy).
func (s *Server) watchFormerAddresses(former []string) {
	slices.Sort(former)
	former = slices.DeleteFunc(slices.Compact(former), func(address string) bool { return address == s.config.Address })
	instance, warnings := s.config.Folder.Instance, rate.Sometimes{Interval: time.Minute}
	for len(former) > 0 && len(s.raftServers()) == 1 && rpc.Sleep(s.runCtx, formerAddressInterval) {
		for _, address := range former {
			if s.runsElsewhere(s.runCtx, s.name, address, instance, rpc.Options{Instance: instance}) {
				s.otherCopy.Store(&copySighting{address, time.Now()})
				warnings.Do(func() {
					s.log.Error("another copy of this server's data folder is running; stop one of them", "address", address)
				})
			}
		}
	}
}

// yieldToCopy checks whether a call comes from another copy of this server. If so, and this server has only just started, this server
// stops. If it has run for longer, it only notes the copy, for copyProblem to report.
func (s *Server) yieldToCopy(ctx context.Context) {
	if c := callOf(ctx); c.peer.Name != s.name || c.instance == "" || c.instance == s.config.Folder.Instance {
		return
	}
	if time.Since(s.started) > yieldWithin {
		s.otherCopy.Store(&copySighting{callerMachine(ctx), time.Now()})
		return
	}
	select {
	case s.failed <- errors.New(serverCopyMessage(s.name, "another address")):
	default:
	}
}

func callerMachine(ctx context.Context) string {
	if caller, ok := peer.FromContext(ctx); ok {
		if address, ok := caller.Addr.(*net.TCPAddr); ok {
			return address.IP.String()
		}
	}
	return "another address"
}
