package qemu

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/api"
)

const (
	probeTimeout = 3 * time.Minute
	// kvmGrace is how long KVM may trail the emulator and still be chosen.
	kvmGrace = time.Second
	// kvmResultFile holds whether KVM works, and the host's boot for which that was found.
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

// chooseKVM remembers its answer until the host restarts. booted says that it had to boot img to find out.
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
	known, _ := os.ReadFile(path) // without it, the trial is run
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

// race boots with and without KVM at once. A KVM on which kernels hang gives no sign of it, and no time
// limit suits both an idle host and a busy one; but one that is slower than the emulator is of no use.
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
