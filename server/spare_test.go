package server

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

// crampedStore finds its disk full until the spare file is no larger than fitsAt.
type crampedStore struct {
	*raft.InmemStore
	spare  string
	fitsAt int64
	// sawSpare is that file's size at the last write.
	sawSpare int64
}

func (c *crampedStore) StoreLogs(entries []*raft.Log) error {
	info, err := os.Stat(c.spare)
	if err != nil {
		return err
	}
	if c.sawSpare = info.Size(); c.sawSpare > c.fitsAt {
		return &os.PathError{Op: "write", Path: "log.db", Err: syscall.ENOSPC}
	}
	return c.InmemStore.StoreLogs(entries)
}

func TestRaftGetsAsMuchSpareRoomAsItNeeds(t *testing.T) {
	dir := t.TempDir()
	cramped := &crampedStore{InmemStore: raft.NewInmemStore(), spare: filepath.Join(dir, "spare"), fitsAt: spareSize - 3*spareStep}
	store := newSparingStore(cramped, dir, cramped.spare)
	if err := store.StoreLog(&raft.Log{Index: 1}); err != nil || cramped.sawSpare != cramped.fitsAt {
		t.Errorf("the write gave %v, with %d bytes left spare", err, cramped.sawSpare)
	}
	if info, err := os.Stat(cramped.spare); err != nil || info.Size() != spareSize {
		t.Errorf("with room on the disk again, the spare file is %v (%v)", info, err)
	}
	cramped.fitsAt = -1
	if err := store.StoreLog(&raft.Log{Index: 2}); !errors.Is(err, syscall.ENOSPC) || cramped.sawSpare != 0 {
		t.Errorf("a write that never fits gave %v, with %d bytes left spare", err, cramped.sawSpare)
	}
}
