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
	spareSize = 16 << 20
	// spareStep is how much of it is given up at a time, since whatever filled the disk may take the rest.
	spareStep = 256 << 10
)

func sparePath(folder *node.Folder) string { return folder.Path("raft", "spare") }

// MakeRoomToStart gives up some of a server's spare room if its disk is full, since a start writes a few small files.
func MakeRoomToStart(folder *node.Folder) {
	switch disk := diskroom.Of(folder.Dir); {
	case disk.NoInodes:
		_ = os.Remove(sparePath(folder)) // If it is gone already, the start says what it can't write.
	case disk.Free < spareStep:
		(&sparingStore{path: sparePath(folder)}).giveUp()
	}
}

// sparingStore keeps a file of spare room, and gives some of it up whenever Raft's own writes find the disk full. So a
// server whose disk something else has filled can still vote, and take the changes that stop work and free space.
type sparingStore struct {
	raftStore
	dir, path string

	mu   sync.Mutex
	size int64
}

func newSparingStore(store raftStore, dir, path string) *sparingStore {
	s := &sparingStore{raftStore: store, dir: dir, path: path}
	if info, err := os.Stat(path); err == nil {
		s.size = info.Size()
	}
	s.refill()
	return s
}

// refill does nothing while the disk is short. A file system that can't set room aside goes without.
func (s *sparingStore) refill() {
	if s.size >= spareSize || diskroom.Of(s.dir).Free < blobFloor+spareSize {
		return
	}
	s.size = spareSize
	if file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, spareSize)
		file.Close()
	}
}

// giveUp reports false once there is nothing left.
func (s *sparingStore) giveUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, err := os.Stat(s.path)
	if err != nil || info.Size() == 0 {
		return false
	}
	s.size = max(0, info.Size()-spareStep)
	return os.Truncate(s.path, s.size) == nil
}

// withRoom relies on a write that fails changing nothing.
func (s *sparingStore) withRoom(write func() error) error {
	err := write()
	for diskroom.Full(err) && s.giveUp() {
		err = write()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refill()
	return err
}

func (s *sparingStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *sparingStore) StoreLogs(entries []*raft.Log) error {
	return s.withRoom(func() error { return s.raftStore.StoreLogs(entries) })
}

func (s *sparingStore) DeleteRange(first, last uint64) error {
	return s.withRoom(func() error { return s.raftStore.DeleteRange(first, last) })
}

func (s *sparingStore) Set(key, value []byte) error {
	return s.withRoom(func() error { return s.raftStore.Set(key, value) })
}

func (s *sparingStore) SetUint64(key []byte, value uint64) error {
	return s.withRoom(func() error { return s.raftStore.SetUint64(key, value) })
}
