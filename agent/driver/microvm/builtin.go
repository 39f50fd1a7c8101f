package microvm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"holdco/internal/channel"
	"holdco/internal/vmboot"
)

// builtinFolder is in the driver's cache, and holds the drive of the newest holdco-builtin.
const builtinFolder = "builtin"

// BuiltinDrive returns a disk image that holds program, and that all VMs share read-only. A VM reads only the pages that it
// uses from a drive. In the initramfs, the whole program would be copied at each boot and would stay in memory.
func (h Host) BuiltinDrive(ctx context.Context, program string) (string, error) {
	info, err := os.Stat(program)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(h.Config.Dir, builtinFolder)
	drive := filepath.Join(dir, fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendln(nil, program, info.Size(), info.ModTime().UnixNano()))))
	if _, err := os.Stat(drive); err == nil {
		return drive, nil
	}
	if err := os.MkdirAll(h.Config.Dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(drive); err == nil {
		return drive, nil // a sandbox that started at the same time has made it
	}
	// Removing an older release's drive is safe, since running VMs keep it open.
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return "", err
	}
	if err := vmboot.MakeProgramDisk(ctx, drive+".new", program, filepath.Base(channel.BuiltinBinary)); err != nil {
		return "", fmt.Errorf("making the drive of %s: %w", program, err)
	}
	return drive, os.Rename(drive+".new", drive)
}
