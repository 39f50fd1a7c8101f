package microvm

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"holdco/agent/driver"
)

func TestMissingDeviceComesWithItsFix(t *testing.T) {
	wantError(t, checkDevice(filepath.Join(t.TempDir(), "kvm"), "load it", "join the group"), "no such file", "load it")
}

func TestFolderInUseIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, DiskFile), nil, 0o600))
	_, err := claim(dir)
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
