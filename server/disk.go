package server

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/internal/diskroom"
	"holdco/internal/wire"
)

// Raft can't go on, even to vote, with no room at all. So blobs stop first, and then the changes that add work.
const (
	blobFloor = 64 << 20
	logFloor  = 16 << 20
	// followUpTime is how long the leader's own loops may write below logFloor, to carry out a call that stops something.
	followUpTime = time.Minute
)

// stoppingVerbs begin the names of the methods that stop work, take access away or free space.
var stoppingVerbs = []string{"Cancel", "Delete", "Dismiss", "Drain", "Pause", "Remove", "ForceRemove", "Revoke", "AddRule"}

// essentialNodeMethods is what nodes need to start, to keep their leases, and to say that a sandbox has gone.
var essentialNodeMethods = []string{
	wire.Nodes_Announce_FullMethodName, wire.Nodes_Register_FullMethodName, wire.Nodes_Renew_FullMethodName,
	wire.Nodes_Report_FullMethodName, wire.Nodes_Leave_FullMethodName,
}

// checkRoomForChange lets through, however full the disk is, the changes that an operator needs then.
func (s *Server) checkRoomForChange(ctx context.Context) error {
	t := s.term.Load()
	if t == nil {
		return s.checkDisk(logFloor)
	}
	method, isCall := grpc.Method(ctx)
	stops := slices.ContainsFunc(stoppingVerbs, func(verb string) bool { return strings.HasPrefix(path.Base(method), verb) })
	if stops {
		t.lastStopCall.Store(new(time.Now()))
	}
	if last := t.lastStopCall.Load(); stops || slices.Contains(essentialNodeMethods, method) || !isCall && last != nil && time.Since(*last) < followUpTime {
		return nil
	}
	return s.checkDisk(logFloor)
}

// checkDisk refuses a write if less than floor is free. It is Unavailable, so that callers try again
// while the lead goes to another server.
func (s *Server) checkDisk(floor int64) error {
	if diskroom.Of(s.config.Folder.Dir).Free >= floor {
		return nil
	}
	return s.diskFull()
}

func (s *Server) diskFull() error {
	if s.isLeader() {
		s.leadershipTransfers.Do(func() {
			s.log.Error("the disk is nearly full, so writes are refused", "data_dir", s.config.Folder.Dir)
			if len(s.raftServers()) > 1 {
				s.raft.LeadershipTransfer()
			}
		})
	}
	return status.Errorf(codes.Unavailable, "the disk of server %s is nearly full, and nothing was stored; %s", s.name, s.diskFix())
}

func (s *Server) diskFix() string {
	return "make sure that " + humanize.IBytes(blobFloor) + " is free under " + s.config.Folder.Dir
}
