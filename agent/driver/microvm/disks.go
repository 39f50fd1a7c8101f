package microvm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/internal/vmboot"
)

// builtinFolder is in the driver's cache, and holds the drive of the newest holdco-builtin.
const builtinFolder = "builtin"

// BuiltinDrive returns a read-only disk image that holds program (holdco-builtin), and that all VMs share. A disk lets a VM read only
// the pages that it uses. If the program were in the initramfs, all of it would be copied into memory at each boot.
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
		return drive, nil // Another sandbox that started at the same time has made the drive.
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

// CopySparse copies a file to a new one, and leaves holes where the source has zeros.
func CopySparse(to, from string, mode os.FileMode) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(copyData(out, in), out.Truncate(info.Size()), out.Chmod(mode), out.Close())
}

func copyData(out, in *os.File) error {
	block, zeros := make([]byte, 64<<10), make([]byte, 64<<10)
	for at := int64(0); ; at += int64(len(block)) {
		var err error
		if at, err = in.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		}
		n, err := in.ReadAt(block, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !bytes.Equal(block[:n], zeros[:n]) {
			if _, err := out.WriteAt(block[:n], at); err != nil {
				return err
			}
		}
	}
}
