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
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/internal/pki"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// This file lets only one copy of a server's data folder run. The copy that starts later stops itself.

const (
	formerAddressInterval = 2 * time.Second
	// yieldWithin is how long after its start a server stops for a copy that was already running. Later it keeps running, because
	// the hosts may have started to follow it.
	yieldWithin = 10 * time.Second
	// forgetCopyAfter is how long after a copy was last seen it is still assumed to be running.
	forgetCopyAfter = 10 * time.Second
)

type copySighting struct {
	address string
	at      time.Time
}

// copyProblem describes another copy of this server that is running, or returns "". Two copies both keep running if neither had
// only just started when they found each other.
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
	conn, err := rpc.Dial([]string{address}, options)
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

// checkOnlyCopy fails if another copy of this server runs at an address that any server has on record for it. The check must come
// before the server takes part in Raft, where two copies could each cast its vote.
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

// watchFormerAddresses runs on a sole server that has moved. A copy that starts at a former address has no other server to tell it
// about this one. So this server keeps calling those addresses with its instance id, which no other call sends, and the copy stops
// in yieldToCopy.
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

// yieldToCopy handles a call from another copy of this server. If this server has only just started, it stops. Otherwise it only
// records the copy.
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
