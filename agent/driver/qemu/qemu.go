// Package qemu is the driver that runs each sandbox on QEMU's microvm machine. It runs on a host, and uses the same kernel,
// image, init and jail as the firecracker driver. It uses KVM only where a boot has shown that KVM works, and otherwise emulates.
//
// It gives QEMU no monitor, so the agent never parses a reply from QEMU itself.
package qemu

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/api"
)

// Name is the driver's name.
const Name = "qemu"

type qemu struct {
	microvm.Host
	// choosing lets one caller at a time find out whether KVM works.
	choosing sync.Mutex
}

// New returns the driver, which runs the qemu-system-x86_64 on PATH.
func New(c driver.Config) driver.Driver {
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	return &qemu{Host: microvm.Host{Config: c, Dial: dialGuest}}
}

func (d *qemu) Name() string { return Name }

// Start returns once the guest's init has answered.
func (d *qemu) Start(ctx context.Context, s driver.Spec) (driver.Instance, error) {
	if s.Image == nil {
		return nil, driver.ErrNeedsImage
	}
	program, err := findVMM(ctx, d.Config.Guest)
	if err == nil {
		program.kvm, _, err = d.chooseKVM(ctx, program, s.Image)
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return d.Host.Start(ctx, s, program)
}

func dialGuest(ctx context.Context, vm *keeper.Handle) (net.Conn, error) {
	return vm.Dial(ctx, keeper.ChannelSocket)
}

const (
	probeTimeout = 3 * time.Minute
	// kvmGrace is how long race still waits for the VM with KVM once the emulated VM has booted. After that, it chooses emulation.
	kvmGrace = time.Second
	// kvmResultFile holds the host's boot id, and whether KVM worked during that boot.
	kvmResultFile = "kvm"
)

// Probe boots a VM, and reports whether it had to be emulated.
func (d *qemu) Probe(ctx context.Context, img *driver.Image) (*api.Driver, error) {
	program, err := findVMM(ctx, d.Config.Guest)
	if err == nil {
		err = microvm.CheckHost()
	}
	if err == nil {
		err = d.ProbeJail(ctx, func(dir string) (keeper.Spec, error) { return program.bareJail(dir, "-S", "-machine", "none") })
	}
	if err != nil {
		return nil, err
	}
	report := microvm.Report(Name)
	if img == nil {
		report.Emulated = microvm.CheckKVM() != nil
		return report, driver.ErrNeedsImage
	}
	var booted bool
	if program.kvm, booted, err = d.chooseKVM(ctx, program, img); err == nil && !booted {
		err = d.ProbeVM(ctx, img, program, probeTimeout)
	}
	if err != nil {
		return nil, fmt.Errorf("booting a trial VM: %w", err)
	}
	report.Emulated = !program.kvm
	if report.Emulated {
		d.Config.Log.Warn("QEMU has no KVM that works here, so its VMs are emulated, and slow")
	}
	return report, nil
}

// chooseKVM finds out whether KVM works, and caches that until the host restarts. booted is set if it booted img to find out.
func (d *qemu) chooseKVM(ctx context.Context, program vmm, img *driver.Image) (kvm, booted bool, err error) {
	if microvm.CheckKVM() != nil {
		return false, false, nil
	}
	d.choosing.Lock()
	defer d.choosing.Unlock()
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return false, false, err
	}
	path := filepath.Join(d.Config.Dir, kvmResultFile)
	known, _ := os.ReadFile(path) // If the file is missing, the boots below find the answer.
	if verdict, ok := strings.CutPrefix(string(known), string(boot)); ok {
		if kvm, err := strconv.ParseBool(verdict); err == nil {
			return kvm, false, nil
		}
	}
	kvm, err = race(ctx, func(ctx context.Context, kvm bool) error {
		contender := program
		contender.kvm = kvm
		return d.ProbeVM(ctx, img, contender, probeTimeout)
	})
	if err != nil {
		return false, false, err
	}
	return kvm, true, os.WriteFile(path, strconv.AppendBool(boot, kvm), 0o600)
}

// race finds out whether KVM is usable, by booting one VM with KVM and one without at the same time. A broken KVM may hang with no
// error, and no fixed timeout suits both an idle host and a busy one. So the emulated boot serves as the timeout.
func race(ctx context.Context, boot func(ctx context.Context, kvm bool) error) (kvm bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	emulated := make(chan error, 1)
	go func() {
		err := boot(ctx, false)
		if err == nil {
			time.AfterFunc(kvmGrace, cancel)
		}
		emulated <- err
	}()
	if boot(ctx, true) != nil {
		return false, <-emulated
	}
	cancel()
	<-emulated
	return true, nil
}
