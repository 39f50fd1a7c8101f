// Package firecracker is the driver that runs each sandbox in a Firecracker microVM. It runs on a host, and a keeper jails
// the VMM.
//
// It trusts neither the guest nor the VMM once the guest has run. It never reads the private disk, follows no symbolic link in the folder
// of the VMM's sockets, and bounds what it reads from the guest and from the VMM.
package firecracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/api"
)

// Name is the driver's name.
const Name = "firecracker"

// The VMM's sockets, relative to the sandbox's folder.
const (
	socketFolder = "vm"
	apiSocket    = socketFolder + "/api.sock"
	vsockSocket  = socketFolder + "/vsock.sock"
)

const probeTimeout = 90 * time.Second

type firecracker struct {
	microvm.Host
	probeTimeout time.Duration
	// A template is a snapshot of a booted VM, from which later VMs start quickly. templateLock is held while one is made, and
	// failedTemplates has the keys of the templates that did not work.
	templateLock    chan struct{}
	failedTemplates sync.Map
}

// New returns the driver, which runs the firecracker on PATH.
func New(c driver.Config) driver.Driver {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return &firecracker{Host: microvm.Host{Config: c, Dial: dialGuest}, probeTimeout: probeTimeout, templateLock: make(chan struct{}, 1)}
}

func (d *firecracker) Name() string { return Name }

// Probe implements driver.Driver. It boots a VM, because on some hosts /dev/kvm opens and creates VMs in which no kernel runs.
func (d *firecracker) Probe(ctx context.Context, img *driver.Image) (*api.Driver, error) {
	program, err := findVMM(ctx)
	if err == nil {
		err = program.checkVersion(ctx)
	}
	if err == nil {
		err = errors.Join(microvm.CheckKVM(), microvm.CheckHost())
	}
	if err == nil {
		err = d.ProbeJail(ctx, func(dir string) (keeper.Spec, error) { return program.Jail(dir, microvm.Machine{}) })
	}
	if err != nil {
		return nil, err
	}
	if img == nil {
		return microvm.Report(Name), driver.ErrNeedsImage
	}
	if program.libraries != nil {
		d.Config.Log.Warn("this firecracker lacks the seccomp filters of a release, and runs under a coarser one; "+
			installAdvice, "path", program.path)
	}
	if err := d.ProbeVM(ctx, img, program, d.probeTimeout); errors.Is(err, microvm.ErrNoAnswer) {
		return nil, fmt.Errorf("this host's KVM did not boot a kernel; use bare metal, or a cloud machine with "+
			"nested virtualization, or choose another driver: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("booting a trial VM: %w", err)
	}
	return microvm.Report(Name), nil
}

// Start returns once the guest's init has answered. To save time it restores the VM from a template, a snapshot of a booted VM. If
// that fails it boots the VM normally, and if the boot works, this process does not try that template again.
func (d *firecracker) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	if s.Image == nil {
		return nil, driver.ErrNeedsImage
	}
	program, err := findVMM(ctx)
	if err != nil {
		return nil, err
	}
	m, err := microvm.MachineFor(s)
	if err != nil {
		return nil, err
	}
	files := []string{program.path, d.Config.Guest, s.Image.Kernel, s.Image.Modules, s.Image.Root}
	if s.Builtin != "" {
		drive, err := d.BuiltinDrive(ctx, s.Builtin)
		if err != nil {
			return nil, err
		}
		files = append(files, drive)
	}
	key, err := templateKey(m, files...)
	if _, failed := d.failedTemplates.Load(key); err != nil || failed || m.Memory > maxTemplateMemory {
		return d.Host.Start(ctx, s, program)
	}
	template := filepath.Join(d.Config.Dir, templatesFolder, key)
	vm, cause := d.restore(ctx, s, restorer{program, template})
	if cause == nil || ctx.Err() != nil {
		return vm, cause
	}
	if vm, err = d.Host.Start(ctx, s, program); err == nil {
		d.failedTemplates.Store(key, nil)
		d.Config.Log.Warn("a VM could not start from a snapshot, so those like it will boot cold", "cause", errors.Join(cause, os.RemoveAll(template)))
	}
	return vm, err
}

func (d *firecracker) restore(ctx context.Context, s driver.Spec, from restorer) (driver.Instance, error) {
	if err := d.ensureTemplate(ctx, s, from); err != nil {
		return nil, fmt.Errorf("making a template: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, d.probeTimeout)
	defer cancel()
	return d.Host.Start(ctx, s, from)
}
