package firecracker

import (
	"context"
	"errors"
	"fmt"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/api"
)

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
