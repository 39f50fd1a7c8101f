package server

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/pki"
	"holdco/internal/wire"
)

// This file lets only one copy of an agent's data folder act as the host. Two copies have the same key, so they are told apart by
// node.Folder's Instance. That id survives a restart of the agent, but changes when the folder is copied or moved, or the machine
// reboots.

// checkInstance refuses an agent while another copy of its data folder holds the host. A server of the first release does not
// forward the instance, so nothing is checked until every server has been upgraded.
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

// setInstance stores which copy of an agent's data folder holds the host.
func setInstance(tx *fsm.Tx, peer pki.Peer, instance string) {
	member := fsm.Get[*wire.Member](tx.View, peer.String())
	if member != nil && member.GetInstance() != instance && Level(tx.View) > 0 {
		member = proto.CloneOf(member)
		member.Instance = instance
		tx.Put(peer.String(), "", member)
	}
}

// holdHost stores holder, which is one of the caller's ids, as the holder of its host. It fails if another copy holds the host.
func holdHost(tx *fsm.Tx, c call, holder string) error {
	if err := checkInstance(tx.View, c); err != nil {
		return err
	}
	setInstance(tx, c.peer, holder)
	return nil
}

// takeHost is holdHost for an agent that is registering. It may also take over from another copy if the host is down. By then that
// copy's lease has ended, and each of its movable sandboxes has been given a new epoch.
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

// Leave is called by an agent that stops cleanly. It hands the host to the next agent whose data folder has the caller's run id as
// its LastRun. A copy of the folder that was made earlier lacks that id.
func (n nodes) Leave(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	c := callOf(ctx)
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error { return holdHost(tx, c, c.run) })
}
