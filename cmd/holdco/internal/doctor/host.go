//go:build linux

package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"holdco/agent/driver"
	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/drivers"
	"holdco/cmd/holdco/internal/install"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/drivertable"
	"holdco/internal/vmboot"
)

// CheckHost checks this machine by starting a sandbox on each driver. VM drivers boot the named image, or else the
// newest image of the target cluster.
func (r *Report) CheckHost(ctx context.Context, target remote.Target, imageName string) error {
	img, err := r.checkImage(ctx, target, imageName)
	if err != nil {
		return err
	}
	r.checkPrograms()
	r.addResult("tun", "/dev/net/tun opens", microvm.CheckTun())
	r.checkCgroups()
	all, err := drivers.Local(target.DataDir, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil //nolint:nilerr // checkPrograms has reported that holdco-guest is missing, so no driver works.
	}
	probes := drivers.ProbeAll(ctx, all, img, r.stderr)
	r.addResult("namespaces", "this user may make them", probes["namespace"].Err)
	r.checkKVM(probes, img != nil)
	for _, name := range drivertable.Names {
		switch probe := probes[name]; {
		case probe.Err == nil:
			r.addWorkingDriver("driver "+name, probe.Report)
		case errors.Is(probe.Err, driver.ErrNeedsImage):
			r.add("driver "+name, stateUnproved, "nothing is amiss that shows without a boot", buildImageFix)
		default:
			r.addResult("driver "+name, "", probe.Err)
		}
	}
	r.OK = len(r.Drivers) > 0
	return nil
}

const buildImageFix = "run `holdco image build debian --output DIR`, and then `holdco doctor --image DIR`"

// checkImage returns the image to boot, or nil if this host has none that it can use.
func (r *Report) checkImage(ctx context.Context, target remote.Target, name string) (*driver.Image, error) {
	cluster := target.TryConnect(ctx, r.stderr)
	if cluster != nil {
		defer cluster.Close()
	}
	built, err := remote.FindImageOrNewest(ctx, cluster, name, r.stderr)
	switch {
	case err != nil && name != "":
		return nil, err
	case err != nil:
		r.add("image", stateFailed, console.ErrorText(err), "run `holdco blob check`, or name a folder with --image")
	case built == nil:
		r.add("image", stateFailed, "there is none at hand, so no VM can boot", buildImageFix)
	case built.Arch != runtime.GOARCH:
		r.add("image", stateFailed, fmt.Sprintf("it is for %s, and this host is %s", built.Arch, runtime.GOARCH), "build it again on this host")
	default:
		r.add("image", stateOK, "it has Linux "+built.KernelVersion, "")
		return drivers.BootFiles(built), nil
	}
	return nil, nil
}

// checkPrograms looks for the programs that Holdco runs. Firecracker and QEMU are left to their drivers' probes, which
// also check their versions.
func (r *Report) checkPrograms() {
	for _, name := range []string{install.GuestProgram, install.BuiltinProgram} {
		path, err := install.FindProgram(name)
		r.addResult("program "+name, path, err)
	}
	mke2fs, _ := vmboot.FindMke2fs() // The path is empty if mke2fs is missing.
	for _, p := range []struct{ name, path, use, from string }{
		{"git", "git", "a firm's git on the host's programs", "git"},
		{"mke2fs", mke2fs, "a VM's disk", "e2fsprogs"},
		{"tar2sqfs", "tar2sqfs", "`holdco image build`", "squashfs-tools-ng"},
		{"mmdebstrap", "mmdebstrap", "an image from a recipe", "mmdebstrap debian-archive-keyring"},
	} {
		path, err := exec.LookPath(p.path)
		if err != nil {
			err = fmt.Errorf("it is missing, and %s needs it; on Debian or Ubuntu, run `apt-get install %s`", p.use, p.from)
		}
		r.addResult("program "+p.name, path, err)
	}
}

func (r *Report) checkCgroups() {
	version := "1"
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		version = "2"
	}
	enforced := keeper.Enforces()
	lacks := slices.DeleteFunc([]string{"cpus", "memory"}, func(limit string) bool { return slices.Contains(enforced, limit) })
	if len(lacks) == 0 {
		r.add("cgroups", stateOK, "version "+version+", with the controllers for cpus and memory", "")
		return
	}
	fix := "run Holdco as root, outside a container"
	if version == "2" {
		fix = "run Holdco as root, in a systemd unit with Delegate=yes, or under `systemd-run --user --scope -p Delegate=yes`"
	}
	r.add("cgroups", stateFailed, fmt.Sprintf("version %s, with none that this user may write, so only a VM has a limit on %s", version, strings.Join(lacks, " or ")), fix)
}

func (r *Report) checkKVM(probes drivers.Results, hasImage bool) {
	switch cantOpen := microvm.CheckKVM(); {
	case cantOpen != nil:
		r.addResult("kvm", "", cantOpen)
	case probes.DeadKVM():
		r.addResult("kvm", "", drivers.ErrDeadKVM)
	case probes["firecracker"].Err == nil || probes["qemu"].Err == nil:
		r.add("kvm", stateOK, "a kernel booted on it", "")
	case hasImage:
		r.add("kvm", stateUnproved, "/dev/kvm opens, but no driver has booted a kernel on it", "mend firecracker or qemu, as below")
	default:
		r.add("kvm", stateUnproved, "/dev/kvm opens, but only a boot shows that a kernel runs on it", buildImageFix)
	}
}
