package microvm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/channel"
	"holdco/internal/vmboot"
)

// Report describes what a VM driver offers.
func Report(name string) *api.Driver {
	return &api.Driver{Name: name, Isolation: "vm", Enforces: []string{"cpus", "memory", "disk", "pids", "root", "exec", "fs", "capabilities", "containers"}, Images: []string{"built"}}
}

// CheckHost checks for what every VM needs: an amd64 processor, mke2fs and /dev/net/tun.
func CheckHost() error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("VMs run only on amd64, and this host is %s; choose another driver", runtime.GOARCH)
	}
	_, err := vmboot.FindMke2fs()
	return errors.Join(err, CheckTun())
}

// CheckTun checks that the device from which a VM's network card is made can be opened.
func CheckTun() error {
	return checkDevice("/dev/net/tun", "run `modprobe tun` as root", "run `chmod 666 /dev/net/tun` as root")
}

// CheckKVM checks only that /dev/kvm can be opened. On some hosts that works, and yet no kernel boots.
func CheckKVM() error {
	return checkDevice(KVM.Source, "turn on virtualization in the firmware and load kvm_intel or kvm_amd, before the agent starts", "add this user to the group kvm")
}

func checkDevice(path, ifMissing, ifDenied string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	switch {
	case err == nil:
		return f.Close()
	case errors.Is(err, syscall.EPERM): // EPERM points to a cgroup, since the file's mode would give EACCES.
		return fmt.Errorf("this process's cgroup may not open %s; allow it with the unit's DeviceAllow, or pass the device to the container", path)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("this user may not open %s; %s", path, ifDenied)
	}
	return fmt.Errorf("%w; %s", err, ifMissing)
}

// inTempFolder calls try with a new folder, and afterwards destroys any sandbox in that folder.
func (h Host) inTempFolder(ctx context.Context, try func(dir string) error) error {
	if err := os.MkdirAll(h.Config.Dir, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(h.Config.Dir, "probe-")
	if err != nil {
		return err
	}
	err = try(dir)
	return errors.Join(err, h.Destroy(context.WithoutCancel(ctx), dir))
}

// ProbeJail starts a jail with no VM. That tests everything that the keeper needs from the host, and needs no image.
func (h Host) ProbeJail(ctx context.Context, describe func(dir string) (keeper.Spec, error)) error {
	return h.inTempFolder(ctx, func(dir string) error {
		jail, err := describe(dir)
		if err != nil {
			return err
		}
		jail.Guest, jail.Tied, jail.Limits = h.Config.Guest, true, keeper.Limits{}
		ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout,
			fmt.Errorf("a trial jail did not start within %s; see whether the host is overloaded", bootTimeout))
		defer cancel()
		handle, err := keeper.Start(ctx, jail)
		if err != nil {
			return err
		}
		return handle.Close()
	})
}

// ProbeVM boots the image and runs its shell, in a VM that can't outlive this process.
func (h Host) ProbeVM(ctx context.Context, img *driver.Image, vmm VMM, limit time.Duration) error {
	ctx, cancel := withBootTimeout(ctx, limit)
	defer cancel()
	h.Config.Tied = true
	return h.inTempFolder(ctx, func(dir string) error {
		spec := driver.Spec{Dir: dir, Image: img, Profile: &api.Profile{Memory: MinMemory, Disk: minDisk}}
		vm, err := h.start(ctx, spec, vmm, func(client *channel.Client) error {
			status, err := client.Run(ctx, channel.Command{Args: []string{"sh", "-c", ":"}})
			if notFound := 127; err == nil && status != 0 && status != notFound { // an image may have no shell
				err = fmt.Errorf("the image's sh ended with status %d; build the image again", status)
			}
			return err
		})
		if err != nil {
			return err
		}
		return vm.Close()
	})
}

// WithTemplate boots a VM to be snapshotted, calls use with it, and destroys it. The VM gets no host name and runs no command.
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
