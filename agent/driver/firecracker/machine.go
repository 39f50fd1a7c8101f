package firecracker

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"holdco/agent/driver/microvm"
	"holdco/agent/keeper"
	"holdco/netguard/capture"
)

// KernelArgs is the start of the kernel's command line. The arguments for init follow it.
const KernelArgs = "console=ttyS0 8250.nr_uarts=1 quiet nosoftlockup" +
	" reboot=k panic=-1" + // A reboot or a panic makes the VMM exit, so the agent notices.
	" i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce cryptomgr.notests" // Skip setup that only slows the boot.

// call is one request to the VMM's API, which refuses any field that it does not know.
type call struct {
	path string
	body object
}

type object = map[string]any

// consoleLimit rate-limits the serial console. Snapshots don't include it, so a restore must set it again.
var consoleLimit = call{"/serial", object{"rate_limiter": object{"size": 16 << 10, "refill_time": 1000, "one_time_burst": 256 << 10}}}

var diskLimit = object{
	"bandwidth": object{"size": microvm.DiskBytesPerSecond, "refill_time": 1000},
	"ops":       object{"size": microvm.DiskRequestsPerSecond, "refill_time": 1000},
}

// calls returns the API calls that configure a VM. Each device is code that a guest can attack, so the VM has only those
// that a sandbox needs: no balloon, no metadata service and no PCI bus.
func calls(m microvm.Machine) []call {
	const guestCID = 3
	all := []call{
		{"/machine-config", object{"vcpu_count": m.VCPUs, "mem_size_mib": m.Memory >> 20, "smt": false}},
		// Hide the CPU's virtualization features (VMX and SVM), so that a guest can't attack KVM's code for nested VMs.
		{"/cpu-config", object{"cpuid_modifiers": []object{hideFeature("0x1", 5), hideFeature("0x80000001", 2)}}},
		{"/boot-source", object{
			"kernel_image_path": microvm.JailKernel, "initrd_path": microvm.JailInitrd, "boot_args": KernelArgs + " " + m.Init.KernelArgs(),
		}},
		consoleLimit,
		{"/drives/image", object{"drive_id": "image", "path_on_host": microvm.JailImage, "is_root_device": false, "is_read_only": true}},
		{"/drives/private", object{"drive_id": "private", "path_on_host": microvm.JailDisk, "is_root_device": false, "is_read_only": false,
			"rate_limiter": diskLimit}},
		{"/network-interfaces/eth0", object{"iface_id": "eth0", "host_dev_name": capture.TapName, "guest_mac": microvm.GuestMAC}},
		{"/vsock", object{"guest_cid": guestCID, "uds_path": "/" + vsockSocket}},
	}
	if m.Init.Builtin {
		all = append(all, call{"/drives/builtin", object{"drive_id": "builtin", "path_on_host": microvm.JailBuiltin, "is_root_device": false, "is_read_only": true}})
	}
	return all
}

// hideFeature clears one bit of ECX in a leaf of CPUID.
func hideFeature(leaf string, bit int) object {
	bitmap := "0b" + strings.Repeat("x", 31-bit) + "0" + strings.Repeat("x", bit)
	return object{"leaf": leaf, "subleaf": "0x0", "flags": 0, "modifiers": []object{{"register": "ecx", "bitmap": bitmap}}}
}

// Boot implements microvm.VMM.
func (vmm) Boot(ctx context.Context, vm *keeper.Handle, dir string, m microvm.Machine) error {
	return launch(ctx, vm, dir, calls(m), http.MethodPut, call{"/actions", object{"action_type": "InstanceStart"}})
}

// launch makes the setup calls to a new VMM, and then the call that lets its guest run.
func launch(ctx context.Context, vm *keeper.Handle, dir string, setup []call, method string, start call) error {
	api, err := dialAPI(ctx, vm)
	if err != nil {
		return err
	}
	defer api.Close()
	for _, call := range setup {
		if err := put(ctx, api, call); err != nil {
			return err
		}
	}
	// Make the sockets' folder read-only, so that a guest which takes over its VMM can't fill the host's disk with new files. The VMM
	// has made both its sockets by now, and its seccomp filter forbids it to chmod the folder back.
	if err := os.Chmod(filepath.Join(dir, socketFolder), 0o500); err != nil {
		return err
	}
	return send(ctx, api, method, start)
}
