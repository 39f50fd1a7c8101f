package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/vmboot"
)

// Probe boots a VM, because there are hosts whose /dev/kvm opens and makes one on which no kernel runs.
func (d *firecracker) Probe(ctx context.Context, img *driver.Image) (*api.Driver, error) {
	program, err := checkHost(ctx)
	if err == nil {
		err = d.inTrialFolder(ctx, func(dir string) error { return d.tryJail(ctx, dir, program) })
	}
	if err != nil {
		return nil, err
	}
	report := &api.Driver{Name: Name, Isolation: "vm", Enforces: []string{"cpus", "memory", "disk", "pids", "root"}, Images: []string{"built"}}
	if img == nil {
		return report, driver.ErrNeedsImage
	}
	if program.libraries != nil {
		d.config.Log.Warn("this firecracker lacks the seccomp filters of a release, and runs under a coarser one; "+
			installAdvice, "path", program.path)
	}
	if err := d.inTrialFolder(ctx, func(dir string) error { return d.tryVM(ctx, dir, img) }); errors.Is(err, errSilent) {
		return nil, fmt.Errorf("this host's KVM did not boot a kernel; use bare metal, or a cloud machine with "+
			"nested virtualization, or choose another driver: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("booting a trial VM: %w", err)
	}
	return report, nil
}

func checkHost(ctx context.Context) (vmm, error) {
	if runtime.GOARCH != "amd64" {
		return vmm{}, fmt.Errorf("the firecracker driver runs only on amd64, and this host is %s; choose another driver", runtime.GOARCH)
	}
	program, err := findVMM(ctx)
	if err == nil {
		err = program.checkVersion(ctx)
	}
	if err != nil {
		return vmm{}, err
	}
	_, err = vmboot.FindMke2fs()
	return program, errors.Join(err,
		checkDevice("/dev/kvm", "turn on virtualization in the firmware and load kvm_intel or kvm_amd", "add this user to the group kvm"),
		checkDevice("/dev/net/tun", "run `modprobe tun` as root", "run `chmod 666 /dev/net/tun` as root"),
	)
}

func checkDevice(path, ifMissing, ifDenied string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	switch {
	case err == nil:
		return f.Close()
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this user may not open %s; %s", path, ifDenied)
	}
	return fmt.Errorf("%w; %s", err, ifMissing)
}

// inTrialFolder destroys whatever try starts.
func (d *firecracker) inTrialFolder(ctx context.Context, try func(dir string) error) error {
	if err := os.MkdirAll(d.config.Dir, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(d.config.Dir, "probe-")
	if err != nil {
		return err
	}
	err = try(dir)
	return errors.Join(err, d.Destroy(context.WithoutCancel(ctx), dir))
}

// tryJail starts a VMM with no VM, which takes all that the host must allow the keeper and needs no image.
func (d *firecracker) tryJail(ctx context.Context, dir string, program vmm) error {
	jail, err := bareJail(dir, program)
	if err := errors.Join(err, os.Mkdir(filepath.Join(dir, socketFolder), 0o700)); err != nil {
		return err
	}
	jail.Guest, jail.Tied = d.config.Guest, true
	ctx, cancel := context.WithTimeoutCause(ctx, bootLimit,
		fmt.Errorf("a trial jail did not start within %s; see whether the host is overloaded", bootLimit))
	defer cancel()
	hold, err := keeper.Start(ctx, jail)
	if err != nil {
		return err
	}
	return hold.Close()
}

// tryVM runs one of the image's programs in a VM that can't outlive this process.
func (d *firecracker) tryVM(ctx context.Context, dir string, img *driver.Image) error {
	ctx, cancel := within(ctx, d.probeLimit)
	defer cancel()
	spec := driver.Spec{ID: filepath.Base(dir), Dir: dir, Image: img, Profile: &api.Profile{Memory: minMemory, Disk: minDisk}}
	vm, err := d.start(ctx, spec, true, d.probeLimit)
	if err != nil {
		return err
	}
	defer vm.Close()
	conn, err := vm.Channel(ctx)
	if err != nil {
		return err
	}
	client, err := channel.Connect(ctx, conn)
	if err != nil {
		return err
	}
	defer client.Close()
	status, err := client.Run(ctx, channel.Command{Args: []string{"sh", "-c", ":"}})
	if err == nil && status != 0 {
		err = fmt.Errorf("the image's sh ended with status %d; build the image again", status)
	}
	return err
}
