package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/internal/tsc"
	"holdco/netguard/capture"
)

const (
	programName   = "qemu-system-x86_64"
	installAdvice = "install QEMU 7.2 or later (on Debian: apt-get install qemu-system-x86)"
)

// Paths in the jail.
const (
	jailProgram = "/" + programName
	jailGuest   = "/holdco-guest"
	jailData    = "/qemu"
)

// trunkFD is the descriptor on which QEMU gets the host's end of the guest's serial port, which carries the channels.
const trunkFD = "3"

// vmm holds the files of this host's QEMU, and whether QEMU is to use KVM.
type vmm struct {
	files     []keeper.Entry
	libraries []string
	kvm       bool
}

func findVMM(ctx context.Context, guest string) (vmm, error) {
	path, err := exec.LookPath(programName)
	if err != nil {
		return vmm{}, errors.New("no " + programName + " is on PATH; " + installAdvice)
	}
	v := vmm{files: []keeper.Entry{{Path: jailProgram, Source: path, Exec: true}, {Path: jailGuest, Source: guest, Exec: true}}}
	if v.libraries, err = microvm.LibrariesOf(ctx, path); err != nil {
		return vmm{}, fmt.Errorf("%s can't be run in a jail: %w; %s", path, err, installAdvice)
	}
	out, err := exec.CommandContext(ctx, path, "-L", "help").Output()
	if err != nil {
		return vmm{}, fmt.Errorf("%s does not run: %w; %s", path, err, installAdvice)
	}
	for _, name := range []string{"bios-microvm.bin", "pvh.bin"} {
		source := firstIn(strings.Split(strings.TrimSpace(string(out)), "\n"), name)
		if source == "" {
			return vmm{}, fmt.Errorf("%s lacks its firmware %s; %s", path, name, installAdvice)
		}
		v.files = append(v.files, keeper.Entry{Path: filepath.Join(jailData, name), Source: source})
	}
	// Some distributions build the emulator as a module.
	const module = "accel-tcg-x86_64.so"
	prefix := filepath.Dir(filepath.Dir(path))
	if source := firstIn([]string{prefix + "/lib/x86_64-linux-gnu/qemu", prefix + "/lib64/qemu", prefix + "/lib/qemu"}, module); source != "" {
		v.files = append(v.files, keeper.Entry{Path: filepath.Join(jailData, module), Source: source, Exec: true})
	}
	return v, nil
}

func firstIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func (v vmm) bareJail(dir string, args ...string) (keeper.Spec, error) {
	spec, err := microvm.Jail(dir, v.libraries, slices.Clone(v.files)...)
	spec.Channel = true
	spec.Env = append(spec.Env, "QEMU_MODULE_DIR="+jailData, "GOMAXPROCS=1")
	spec.Args = append([]string{
		jailGuest, keeper.RelayCommand, trunkFD, jailProgram, "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-L", jailData,
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
	}, args...)
	return spec, err
}

var diskLimit = fmt.Sprintf("throttling.bps-total=%d,throttling.iops-total=%d", microvm.DiskBytesPerSecond, microvm.DiskRequestsPerSecond)

var tscKHz = sync.OnceValue(tsc.KHz)

// Jail implements microvm.VMM. Each device is code that a guest can attack, so the VM gets only the devices that a sandbox needs.
func (v vmm) Jail(dir string, m microvm.Machine) (keeper.Spec, error) {
	// A reboot or a panic in the guest makes QEMU exit, so the agent notices it.
	kernelArgs := "console=ttyS0 8250.nr_uarts=1 quiet nosoftlockup reboot=t panic=-1 swiotlb=noforce cryptomgr.notests"
	accel, cpu := "kvm", "host,-vmx,-svm"
	if !v.kvm {
		// Newer instruction set extensions cost more to emulate than they save.
		accel, cpu = "tcg,tb-size=64", "Westmere,+rdrand,check=off"
		kernelArgs += fmt.Sprintf(" no_timer_check tsc=reliable tsc_early_khz=%d", tscKHz())
	}
	m.Init.Serial = true
	spec, err := v.bareJail(dir,
		"-machine", "microvm,acpi=on,pcie=off,usb=off,rtc=on", "-accel", accel, "-cpu", cpu,
		"-smp", strconv.Itoa(m.VCPUs), "-m", fmt.Sprint(m.Memory>>20, "M"),
		"-kernel", microvm.JailKernel, "-initrd", microvm.JailInitrd, "-append", kernelArgs+" "+m.Init.KernelArgs(),
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-global", "virtio-mmio.force-legacy=false",
		"-drive", "id=image,if=none,format=raw,readonly=on,file.locking=off,file="+microvm.JailImage, "-device", "virtio-blk-device,drive=image",
		"-drive", "id=private,if=none,format=raw,cache=unsafe,werror=report,"+diskLimit+",file="+microvm.JailDisk, "-device", "virtio-blk-device,drive=private",
		"-netdev", "tap,id=card,script=no,downscript=no,ifname="+capture.TapName, "-device", "virtio-net-device,netdev=card,mac="+microvm.GuestMAC,
		"-chardev", "socket,id=trunk,fd="+trunkFD, "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=trunk",
	)
	if m.Init.Builtin {
		spec.Args = append(spec.Args,
			"-drive", "id=builtin,if=none,format=raw,readonly=on,file.locking=off,file="+microvm.JailBuiltin, "-device", "virtio-blk-device,drive=builtin")
	}
	if v.kvm {
		spec.Root = append(spec.Root, microvm.KVM)
	}
	// Allow for the overhead of QEMU's translated code and disk threads, and of keeper.RelayMain.
	spec.Limits = keeper.Limits{Memory: 128 << 20, Pids: 80}
	return spec, err
}

// Boot implements microvm.VMM. It does nothing, since QEMU starts its VM by itself.
func (vmm) Boot(context.Context, *keeper.Handle, string, microvm.Machine) error { return nil }
