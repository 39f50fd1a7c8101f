package server

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

// fullDiskStore is a Raft store whose writes fail as on a full disk, until the reserve file has shrunk to fitsAt bytes.
type fullDiskStore struct {
	*raft.InmemStore
	path   string
	fitsAt int64
	// sawReserve is the reserve file's size at the last write.
	sawReserve int64
}

func (c *fullDiskStore) StoreLogs(entries []*raft.Log) error {
	info, err := os.Stat(c.path)
	if err != nil {
		return err
	}
	c.sawReserve = info.Size()
	if c.sawReserve > c.fitsAt {
		return &os.PathError{Op: "write", Path: "log.db", Err: syscall.ENOSPC}
	}
	return c.InmemStore.StoreLogs(entries)
}

func TestRaftGetsAsMuchOfTheDiskReserveAsItNeeds(t *testing.T) {
	dir := t.TempDir()
	full := &fullDiskStore{InmemStore: raft.NewInmemStore(), path: filepath.Join(dir, "spare"), fitsAt: reserveSize - 3*reserveStep}
	store := newReservingStore(full, dir, full.path)
	if err := store.StoreLog(&raft.Log{Index: 1}); err != nil || full.sawReserve != full.fitsAt {
		t.Errorf("the write gave %v, with %d bytes of reserve left", err, full.sawReserve)
	}
	if info, err := os.Stat(full.path); err != nil || info.Size() != reserveSize {
		t.Errorf("with room on the disk again, the reserve file is %v (%v)", info, err)
	}
	full.fitsAt = -1
	if err := store.StoreLog(&raft.Log{Index: 2}); !errors.Is(err, syscall.ENOSPC) || full.sawReserve != 0 {
		t.Errorf("a write that never fits gave %v, with %d bytes of reserve left", err, full.sawReserve)
	}
}
