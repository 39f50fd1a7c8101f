package firecracker

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/vmboot"
	"holdco/netguard/capture"
)

// A VM has a size even if its profile sets no limit.
const (
	defaultMemory = 512 << 20
	defaultDisk   = 4 << 30

	minMemory = 128 << 20
	minDisk   = 8 << 20
	maxDisk   = 8 << 40
	maxVCPUs  = 32 // Firecracker's limit
)

// machine is the virtual hardware that a profile asks for.
type machine struct {
	vcpus        int
	memory, disk int64
	// vmm bounds the whole VMM from outside, where the host has cgroups.
	vmm  keeper.Limits
	init vmboot.Options
}

// newMachine is told which limits the keeper enforces on this host.
func newMachine(p *api.Profile, enforced []string) (machine, error) {
	m := machine{
		vcpus:  int(max(1, min(math.Ceil(p.GetCpus()), float64(runtime.NumCPU()), maxVCPUs))),
		memory: cmp.Or(p.GetMemory(), defaultMemory) >> 20 << 20,
		disk:   min(cmp.Or(p.GetDisk(), defaultDisk), maxDisk) >> 12 << 12,
		init: vmboot.Options{
			Root: slices.Contains(p.GetPermit(), "root"), Exec: slices.Contains(p.GetPermit(), "workspace-exec"), Pids: p.GetPids(),
		},
	}
	switch {
	case m.memory < minMemory:
		return machine{}, tooSmall("memory", p.GetMemory(), minMemory)
	case m.disk < minDisk:
		return machine{}, tooSmall("disk", p.GetDisk(), minDisk)
	}
	// Beyond the guest's memory, the VMM needs its own, page tables, and a cache for the disks. Beyond a
	// thread for each vCPU, it has a few of its own and KVM's.
	m.vmm = keeper.Limits{CPUs: p.GetCpus(), Memory: m.memory + m.memory/64 + 128<<20, Pids: int64(m.vcpus) + 16, FileSize: m.disk}
	if !slices.Contains(enforced, "cpus") && p.GetCpus() < float64(m.vcpus) {
		m.init.CPUs = p.GetCpus()
	}
	return m, nil
}

func tooSmall(key string, asked, least int64) error {
	return fmt.Errorf("a VM needs at least %s of %s, and the profile gives %s; raise its %[2]s",
		humanize.IBytes(uint64(least)), key, humanize.IBytes(uint64(max(asked, 0))))
}

const kernelArgs = "console=ttyS0 8250.nr_uarts=1 quiet" +
	" reboot=k panic=-1" + // a restart or a panic ends the VMM, and so is noticed
	" i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce cryptomgr.notests" // probes that only slow the boot

// call is one request to the VMM's API, which refuses any field that it does not know.
type call struct {
	path string
	body object
}

type object = map[string]any

// calls configures the VM. Each device is code that a guest can attack, so there are no more than a
// sandbox needs: no balloon, no metadata service, no PCI bus.
func (m machine) calls() []call {
	const (
		guestCID = 3
		guestMAC = "06:00:64:7f:00:02"
	)
	return []call{
		{"/machine-config", object{"vcpu_count": m.vcpus, "mem_size_mib": m.memory >> 20, "smt": false}},
		// Without Intel's VMX and AMD's SVM, a guest can't reach the host's code for nested virtualization.
		{"/cpu-config", object{"cpuid_modifiers": []object{hideFeature("0x1", 5), hideFeature("0x80000001", 2)}}},
		{"/boot-source", object{
			"kernel_image_path": jailKernel, "initrd_path": jailInitrd, "boot_args": kernelArgs + " " + m.init.KernelArgs(),
		}},
		{"/serial", object{"rate_limiter": object{"size": 16 << 10, "refill_time": 1000, "one_time_burst": 256 << 10}}},
		{"/drives/image", object{"drive_id": "image", "path_on_host": jailImage, "is_root_device": false, "is_read_only": true}},
		{"/drives/private", object{"drive_id": "private", "path_on_host": jailDisk, "is_root_device": false, "is_read_only": false}},
		{"/network-interfaces/eth0", object{"iface_id": "eth0", "host_dev_name": capture.TapName, "guest_mac": guestMAC}},
		{"/vsock", object{"guest_cid": guestCID, "uds_path": "/" + vsockSocket}},
	}
}

// hideFeature clears one bit of ECX in a leaf of CPUID.
func hideFeature(leaf string, bit int) object {
	bitmap := "0b" + strings.Repeat("x", 31-bit) + "0" + strings.Repeat("x", bit)
	return object{"leaf": leaf, "subleaf": "0x0", "flags": 0, "modifiers": []object{{"register": "ecx", "bitmap": bitmap}}}
}
