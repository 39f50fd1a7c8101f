package server

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

// fullDiskStore finds its disk full until the spare file is no larger than fitsAt.
type fullDiskStore struct {
	*raft.InmemStore
	spare  string
	fitsAt int64
	// sawReserve is that file's size at the last write.
	sawReserve int64
}

func (c *fullDiskStore) StoreLogs(entries []*raft.Log) error {
	info, err := os.Stat(c.spare)
	if err != nil {
		return err
	}
	if c.sawReserve = info.Size(); c.sawReserve > c.fitsAt {
		return &os.PathError{Op: "write", Path: "log.db", Err: syscall.ENOSPC}
	}
	return c.InmemStore.StoreLogs(entries)
}

func TestRaftGetsAsMuchOfTheDiskReserveAsItNeeds(t *testing.T) {
	dir := t.TempDir()
	cramped := &fullDiskStore{InmemStore: raft.NewInmemStore(), spare: filepath.Join(dir, "spare"), fitsAt: reserveSize - 3*reserveStep}
	store := newReservingStore(cramped, dir, cramped.spare)
	if err := store.StoreLog(&raft.Log{Index: 1}); err != nil || cramped.sawReserve != cramped.fitsAt {
		t.Errorf("the write gave %v, with %d bytes left spare", err, cramped.sawReserve)
	}
	if info, err := os.Stat(cramped.spare); err != nil || info.Size() != reserveSize {
		t.Errorf("with room on the disk again, the spare file is %v (%v)", info, err)
	}
	cramped.fitsAt = -1
	if err := store.StoreLog(&raft.Log{Index: 2}); !errors.Is(err, syscall.ENOSPC) || cramped.sawReserve != 0 {
		t.Errorf("a write that never fits gave %v, with %d bytes left spare", err, cramped.sawReserve)
	}
}
