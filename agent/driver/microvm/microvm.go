// Package microvm holds what the VM drivers share on a host: a VM's size and files, the jail around its VMM, the wait for
// its init, and the probe.
//
// It trusts neither the guest nor the VMM once the guest has run. It never reads the private disk, and follows no symbolic
// link that a VMM could have made.
package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/internal/channel"
	"holdco/internal/vmboot"
)

// Files in a sandbox's folder.
const (
	initrdFile = "initrd"
	DiskFile   = "disk"
	// bootedFile is created once a VM has started. A VM without it was abandoned by an agent that died during the start.
	bootedFile = "booted"
)

// GuestMAC is the address of every VM's network card.
const GuestMAC = "06:00:64:7f:00:02"

// bootTimeout catches a VM that will never answer. It is long enough for a busy host whose CPU is emulated.
const bootTimeout = 5 * time.Minute

// VMM is a program that runs one VM.
type VMM interface {
	// Jail describes the VMM's jail, to which Start adds the VM's files and limits.
	Jail(dir string, m Machine) (keeper.Spec, error)
	// Boot tells the jailed VMM to start its VM.
	Boot(ctx context.Context, vm *keeper.Handle, dir string, m Machine) error
}

// Restorer is a VMM that restores its VM from a snapshot instead of booting it.
type Restorer interface {
	VMM
	// Disk is the private disk as it was when the snapshot was made. Each VM gets a copy.
	Disk() string
}

// Host starts, adopts and destroys the VMs of one driver.
type Host struct {
	keeper.Base
	Config driver.Config
	Dial   Dialer
}

// Start starts a VM, and returns once its init has answered, set the clock and reseeded the random generator. The
// spec must have an image.
func (h Host) Start(ctx context.Context, s driver.Spec, vmm VMM) (driver.Instance, error) {
	vm, err := h.start(ctx, s, vmm, func(client *channel.Client) error { return client.Wake(ctx) })
	if err != nil {
		return nil, err
	}
	return vm, nil
}

// start boots a VM, and calls use with the first channel to its init.
func (h Host) start(ctx context.Context, s driver.Spec, vmm VMM, use func(*channel.Client) error) (_ *instance, err error) {
	m, err := MachineFor(s)
	if err != nil {
		return nil, err
	}
	if s.Dir, err = Claim(s.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, keeper.Destroy(context.WithoutCancel(ctx), s.Dir))
		}
	}()
	if err := h.prepare(ctx, s, m, vmm); err != nil {
		return nil, err
	}
	handle, err := h.jail(ctx, s, m, vmm)
	if err != nil {
		return nil, err
	}
	vm := &instance{Handle: handle, dial: h.Dial}
	ctx, cancel := withBootTimeout(ctx, bootTimeout)
	defer cancel()
	if err = vmm.Boot(ctx, handle, s.Dir, m); err == nil {
		err = vm.withChannel(ctx, use)
	}
	if err != nil {
		err = vm.explain(ctx, err)
	} else {
		// The guest has copied the initramfs. Truncate the file, since removing it would free nothing while the jail has it
		// mounted.
		err = errors.Join(os.Truncate(filepath.Join(s.Dir, initrdFile), 0), os.WriteFile(filepath.Join(s.Dir, bootedFile), nil, 0o600))
	}
	if err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

// Claim creates a sandbox's folder, and returns its absolute path. The folder must be empty, since a failed start removes it.
func Claim(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("a sandbox needs a folder")
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // MkdirAll below reports any problem with the folder.
		return "", fmt.Errorf("%s is in use; destroy the sandbox there first", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func (h Host) prepare(ctx context.Context, s driver.Spec, m Machine, vmm VMM) error {
	if from, ok := vmm.(Restorer); ok {
		return errors.Join(os.WriteFile(filepath.Join(s.Dir, initrdFile), nil, 0o600), CopySparse(filepath.Join(s.Dir, DiskFile), from.Disk(), 0o600))
	}
	initrd, err := os.Create(filepath.Join(s.Dir, initrdFile))
	if err != nil {
		return err
	}
	err = vmboot.WriteInitrd(initrd, s.Image.Modules, h.Config.Guest)
	if err := errors.Join(err, initrd.Chmod(0o644), initrd.Close()); err != nil {
		return fmt.Errorf("writing the VM's initramfs: %w", err)
	}
	return vmboot.MakeDisk(ctx, filepath.Join(s.Dir, DiskFile), m.Disk, "")
}

func (h Host) jail(ctx context.Context, s driver.Spec, m Machine, vmm VMM) (*keeper.Handle, error) {
	files, err := machineFiles(s)
	if err != nil {
		return nil, err
	}
	if s.Builtin != "" {
		drive, err := h.BuiltinDrive(ctx, s.Builtin)
		if err != nil {
			return nil, err
		}
		files = append(files, keeper.Entry{Path: JailBuiltin, Source: drive})
	}
	jail, err := vmm.Jail(s.Dir, m)
	if err != nil {
		return nil, err
	}
	jail.Guest, jail.Tied, jail.Root = h.Config.Guest, h.Config.Tied, append(jail.Root, files...)
	// m.VMM has the limits that any VMM needs for this VM. Add the extra that this particular VMM asked for in its Jail method.
	own := jail.Limits
	jail.Limits = m.VMM
	jail.Limits.Memory, jail.Limits.Pids, jail.Limits.FileSize = m.VMM.Memory+own.Memory, m.VMM.Pids+own.Pids, max(m.VMM.FileSize, own.FileSize)
	handle, err := keeper.Start(ctx, jail)
	if err != nil {
		return nil, fmt.Errorf("starting the VMM's jail: %w", err)
	}
	return handle, nil
}

// Adopt implements driver.Driver.
func (h Host) Adopt(ctx context.Context, dir string) (driver.Instance, error) {
	if _, err := os.Stat(filepath.Join(dir, bootedFile)); errors.Is(err, os.ErrNotExist) {
		return nil, driver.ErrGone
	}
	handle, err := keeper.Adopt(ctx, dir)
	if err != nil {
		return nil, err
	}
	return &instance{Handle: handle, dial: h.Dial}, nil
}
