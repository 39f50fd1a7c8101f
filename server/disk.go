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

// These are the amounts of free disk below which a server refuses writes. Raft can't even vote on a completely full disk. So blobs
// are refused first, below blobFloor, and then the changes that add work, below logFloor.
const (
	blobFloor = 64 << 20
	logFloor  = 16 << 20
	// followUpTime is how long after a call that stops something the leader's own loops may write below logFloor, to carry the
	// call out.
	followUpTime = time.Minute
)

// stoppingVerbs are the prefixes of the methods that stop work, take access away or free space.
var stoppingVerbs = []string{"Cancel", "Delete", "Dismiss", "Drain", "Pause", "Remove", "ForceRemove", "Revoke", "AddRule"}

// essentialNodeMethods are the calls that nodes need in order to start, to keep their leases, and to report that a sandbox has
// gone.
var essentialNodeMethods = []string{
	wire.Nodes_Announce_FullMethodName, wire.Nodes_Register_FullMethodName, wire.Nodes_Renew_FullMethodName,
	wire.Nodes_Report_FullMethodName, wire.Nodes_Leave_FullMethodName,
}

// checkRoomForChange refuses a change when the disk is below logFloor. It always allows the changes that an operator needs in
// order to recover from a full disk.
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

// checkDisk refuses a write if fewer than floor bytes are free. The error is Unavailable, so that callers retry while leadership
// moves to another server.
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
