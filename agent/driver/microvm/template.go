package microvm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/internal/channel"
)

// Restorer is a VMM that restores its VM from a snapshot instead of booting it.
type Restorer interface {
	VMM
	// Disk is the private disk as it was when the snapshot was made. Each VM gets a copy.
	Disk() string
}

// WithTemplate boots a VM to be snapshotted, calls use with it, and destroys it. The VM gets no identity and runs no command.
func (h Host) WithTemplate(ctx context.Context, s driver.Spec, vmm VMM, use func(vm *keeper.Handle, dir string) error) error {
	h.Config.Tied = true
	return h.inTempFolder(ctx, func(dir string) error {
		s.Dir = dir
		vm, err := h.start(ctx, s, vmm, func(client *channel.Client) error { return client.Prepare(ctx) })
		if err != nil {
			return err
		}
		defer vm.Close()
		return use(vm.Handle, dir)
	})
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
