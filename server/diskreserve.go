package server

import (
	"os"
	"sync"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"

	"holdco/internal/diskroom"
	"holdco/internal/node"
)

const (
	reserveSize = 16 << 20
	// reserveStep is how much of the reserve is released at a time, because whatever filled the disk may take the released space
	// too.
	reserveStep = 256 << 10
)

func reservePath(folder *node.Folder) string { return folder.Path("raft", "spare") }

// MakeRoomToStart releases some of a server's disk reserve if the disk is full, because starting writes a few small files.
func MakeRoomToStart(folder *node.Folder) {
	switch disk := diskroom.Of(folder.Dir); {
	case disk.NoInodes:
		_ = os.Remove(reservePath(folder)) // If this fails, the start reports the file that it can't write.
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
