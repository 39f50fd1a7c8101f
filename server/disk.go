package server

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/internal/diskroom"
	"holdco/internal/node"
	"holdco/internal/wire"
)

// A server refuses writes before its disk is completely full, because Raft could then not even store a vote. It refuses blobs when
// fewer than blobFloor bytes are free, and most changes to its state when fewer than logFloor bytes are free.
const (
	blobFloor = 64 << 20
	logFloor  = 16 << 20
	// followUpTime is how long the leader's background loops may keep writing to a nearly full disk, after a user's call has stopped or
	// deleted something. Those loops finish the stopping or deleting, and need to write in order to do so.
	followUpTime = time.Minute
)

// stoppingVerbs start the names of the methods that stop work, take access away or free space. These work on a nearly full disk.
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

const (
	reserveSize = 16 << 20
	// reserveStep is how much of the reserve file (see reservingStore) is freed at a time. The step is small, because the program
	// that filled the disk may take the freed space too.
	reserveStep = 256 << 10
)

func reservePath(folder *node.Folder) string { return folder.Path("raft", "spare") }

// MakeRoomToStart frees some of a server's reserve file (see reservingStore) if the disk is full, because startup writes a few files.
func MakeRoomToStart(folder *node.Folder) {
	switch disk := diskroom.Of(folder.Dir); {
	case disk.NoInodes:
		_ = os.Remove(reservePath(folder)) // If this fails, startup reports the file that it can't write.
	case disk.Free < reserveStep:
		(&reservingStore{path: reservePath(folder)}).release()
	}
}

// reservingStore wraps Raft's store with a file that reserves disk space, and shrinks the file whenever a write finds the disk
// full. So a server whose disk was filled by something else can still vote, and commit the changes that stop work and free space.
type reservingStore struct {
	raftStore
	dir, path string

	mu   sync.Mutex
	size int64
}

func newReservingStore(store raftStore, dir, path string) *reservingStore {
	s := &reservingStore{raftStore: store, dir: dir, path: path}
	if info, err := os.Stat(path); err == nil {
		s.size = info.Size()
	}
	s.refill()
	return s
}

// refill grows the reserve back to its full size, once the disk has plenty of room. On a file system without fallocate there is no
// reserve.
func (s *reservingStore) refill() {
	if s.size >= reserveSize || diskroom.Of(s.dir).Free < blobFloor+reserveSize {
		return
	}
	s.size = reserveSize
	if file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, reserveSize)
		file.Close()
	}
}

// release shrinks the reserve by one step. It reports false if nothing is left.
func (s *reservingStore) release() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.path)
	if err != nil || info.Size() == 0 {
		return false
	}
	s.size = max(0, info.Size()-reserveStep)
	return os.Truncate(s.path, s.size) == nil
}

// withRoom retries a write for as long as the disk is full and some reserve is left. A write that fails must change nothing.
func (s *reservingStore) withRoom(write func() error) error {
	err := write()
	for diskroom.Full(err) && s.release() {
		err = write()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refill()
	return err
}

func (s *reservingStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *reservingStore) StoreLogs(entries []*raft.Log) error {
	return s.withRoom(func() error { return s.raftStore.StoreLogs(entries) })
}

func (s *reservingStore) DeleteRange(first, last uint64) error {
	return s.withRoom(func() error { return s.raftStore.DeleteRange(first, last) })
}

func (s *reservingStore) Set(key, value []byte) error {
	return s.withRoom(func() error { return s.raftStore.Set(key, value) })
}

func (s *reservingStore) SetUint64(key []byte, value uint64) error {
	return s.withRoom(func() error { return s.raftStore.SetUint64(key, value) })
}
