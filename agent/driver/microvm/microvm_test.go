package microvm

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"holdco/agent/driver"
)

func TestMissingDeviceComesWithItsFix(t *testing.T) {
	wantError(t, checkDevice(filepath.Join(t.TempDir(), "kvm"), "load it", "join the group"), "no such file", "load it")
}

func TestFolderInUseIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, DiskFile), nil, 0o600))
	_, err := Claim(dir)
	wantError(t, err, "is in use")
	if _, err := (Host{}).Adopt(t.Context(), dir); !errors.Is(err, driver.ErrGone) {
		t.Errorf("adopting a VM that never booted: %v", err)
	}
}

func TestRedialEndsWithTheVM(t *testing.T) {
	stopped := make(chan struct{})
	close(stopped)
	if _, err := Redial(t.Context(), stopped, func() (net.Conn, error) { return nil, io.EOF }); !errors.Is(err, errStopped) {
		t.Error(err)
	}
}

func TestCopySparse(t *testing.T) {
	from, to := filepath.Join(t.TempDir(), "from"), filepath.Join(t.TempDir(), "to")
	f, err := os.Create(from)
	check(t, err)
	for at, data := range map[int64][]byte{1: []byte("first"), 1 << 20: make([]byte, 4<<20), 6<<20 - 2: []byte("across")} {
		_, err := f.WriteAt(data, at)
		check(t, err)
	}
	check(t, errors.Join(f.Truncate(8<<20+1), f.Close(), CopySparse(to, from, 0o444)))
	want, _ := os.ReadFile(from)
	var copied syscall.Stat_t
	if got, err := os.ReadFile(to); err != nil || !bytes.Equal(got, want) || syscall.Stat(to, &copied) != nil || copied.Blocks*512 > 1<<20 {
		t.Errorf("the copy has %d bytes in %d blocks, %v", len(got), copied.Blocks, err)
	}
}
