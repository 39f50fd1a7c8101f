package server

import (
	"errors"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Raft can't go on, even to vote, with no room at all. So writes stop while there is some, and blobs
// stop first, which leaves room for the changes that delete things.
const (
	blobFloor = 64 << 20
	logFloor  = 16 << 20
)

// checkDisk refuses a write if less than floor is free. It is Unavailable, so that callers try again
// while the lead goes to another server.
func (s *Server) checkDisk(floor uint64) error {
	var disk unix.Statfs_t
	if unix.Statfs(s.config.Folder.Dir, &disk) != nil || disk.Bavail*uint64(disk.Bsize) >= floor {
		return nil //nolint:nilerr // The write itself will show what is wrong.
	}
	return s.diskFull()
}

func (s *Server) diskFull() error {
	if s.term.Load() != nil {
		s.handingOver.Do(func() {
			s.log.Error("the disk is nearly full, so writes are refused", "data_dir", s.config.Folder.Dir)
			if len(s.seats()) > 1 {
				s.raft.LeadershipTransfer()
			}
		})
	}
	return status.Errorf(codes.Unavailable, "the disk of server %s is nearly full, and nothing was stored; make sure that %s is free under %s",
		s.name, humanize.IBytes(blobFloor), s.config.Folder.Dir)
}

// diskError words the failure of a write.
func (s *Server) diskError(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return s.diskFull()
	}
	return err
}
