// Package firecracker runs each sandbox in a Firecracker microVM, whose VMM a keeper holds in a jail.
//
// It trusts neither the guest nor the VMM once the guest has run: it never reads the private disk, follows
// no link in the folder of the VMM's sockets, and bounds what it reads from either.
package firecracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/internal/channel"
	"holdco/internal/vmboot"
)

// Name is the driver's name.
const Name = "firecracker"

// Files in a sandbox's folder. The VMM makes its sockets in socketFolder.
const (
	initrdFile   = "initrd"
	diskFile     = "disk"
	socketFolder = "vm"
	apiSocket    = socketFolder + "/api.sock"
	vsockSocket  = socketFolder + "/vsock.sock"
	// bootedFile tells a running VM from one whose agent died while starting it.
	bootedFile = "booted"
)

// The limits catch a VM that will never answer. They leave room for a busy host whose CPU is emulated.
const (
	bootLimit  = 5 * time.Minute
	probeLimit = 90 * time.Second
)

var errSilent = errors.New("the VM did not answer")

type firecracker struct {
	config                driver.Config
	bootLimit, probeLimit time.Duration
}

// New returns the driver, which runs the firecracker on PATH.
func New(c driver.Config) driver.Driver {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return &firecracker{config: c, bootLimit: bootLimit, probeLimit: probeLimit}
}

func (d *firecracker) Name() string { return Name }

// Start returns once the guest's init has answered.
func (d *firecracker) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	vm, err := d.start(ctx, s, d.config.Tied, d.bootLimit)
	if err != nil {
		return nil, err
	}
	return vm, nil
}

func (d *firecracker) start(ctx context.Context, s driver.Spec, tied bool, limit time.Duration) (_ *instance, err error) {
	if s.Image == nil {
		return nil, driver.ErrNeedsImage
	}
	m, err := newMachine(s.Profile, keeper.Enforces())
	if err != nil {
		return nil, err
	}
	program, err := findVMM(ctx)
	if err != nil {
		return nil, err
	}
	if s.Dir, err = claim(s.Dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, keeper.Destroy(context.WithoutCancel(ctx), s.Dir))
		}
	}()
	if err := d.prepare(ctx, s, m); err != nil {
		return nil, err
	}
	jail, err := jailSpec(s, m, program)
	if err != nil {
		return nil, err
	}
	jail.Guest, jail.Tied = d.config.Guest, tied
	hold, err := keeper.Start(ctx, jail)
	if err != nil {
		return nil, fmt.Errorf("starting Firecracker's jail: %w", err)
	}
	vm := &instance{Hold: hold, patience: d.bootLimit}
	ctx, cancel := within(ctx, limit)
	defer cancel()
	if err = vm.boot(ctx, s.Dir, m); err != nil {
		err = vm.explain(ctx, err)
	} else {
		// The guest has its own copy of the initramfs now. Removing the file would free nothing while it is mounted.
		err = errors.Join(os.Truncate(filepath.Join(s.Dir, initrdFile), 0), os.WriteFile(filepath.Join(s.Dir, bootedFile), nil, 0o600))
	}
	if err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

// claim makes a sandbox's folder. A start that fails removes the folder, so it must hold nothing yet.
func claim(dir string) (string, error) {
	if dir == "" {
		return "", errors.New("a sandbox needs a folder")
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // any other fault shows in MkdirAll
		return "", fmt.Errorf("%s is in use; destroy the sandbox there first", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func (d *firecracker) prepare(ctx context.Context, s driver.Spec, m machine) error {
	if err := os.Mkdir(filepath.Join(s.Dir, socketFolder), 0o700); err != nil {
		return err
	}
	initrd, err := os.Create(filepath.Join(s.Dir, initrdFile))
	if err != nil {
		return err
	}
	err = vmboot.WriteInitrd(initrd, s.Image.Modules, d.config.Guest)
	if err := errors.Join(err, initrd.Chmod(0o644), initrd.Close()); err != nil {
		return fmt.Errorf("writing the VM's initramfs: %w", err)
	}
	return vmboot.MakeDisk(ctx, filepath.Join(s.Dir, diskFile), m.disk, "")
}

func (vm *instance) boot(ctx context.Context, dir string, m machine) error {
	api, err := vm.dialAPI(ctx)
	if err != nil {
		return err
	}
	defer api.Close()
	for _, call := range m.calls() {
		if err := put(ctx, api, call); err != nil {
			return err
		}
	}
	// The VMM has made both its sockets, and its seccomp filter won't let it undo this. So one that its
	// guest takes over can't fill the host's disk with new files.
	if err := os.Chmod(filepath.Join(dir, socketFolder), 0o500); err != nil {
		return err
	}
	if err := put(ctx, api, call{"/actions", object{"action_type": "InstanceStart"}}); err != nil {
		return err
	}
	conn, err := vm.dialGuest(ctx)
	if err != nil {
		return err
	}
	client, err := channel.Connect(ctx, conn)
	if err != nil {
		return err
	}
	return client.Close()
}

func (d *firecracker) Adopt(ctx context.Context, dir string) (driver.Instance, error) {
	if _, err := os.Stat(filepath.Join(dir, bootedFile)); errors.Is(err, os.ErrNotExist) {
		return nil, driver.ErrGone
	}
	hold, err := keeper.Adopt(ctx, dir)
	if err != nil {
		return nil, err
	}
	return &instance{Hold: hold, patience: d.bootLimit}, nil
}

func (d *firecracker) Destroy(ctx context.Context, dir string) error { return keeper.Destroy(ctx, dir) }

func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %s", errSilent, limit))
}
