package microvm

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/dustin/go-humanize"

	"holdco/agent/driver"
	"holdco/agent/keeper"
	"holdco/api"
	"holdco/internal/vmboot"
)

// Defaults and bounds of a VM's size. A VM needs a size even if its profile sets no limit.
const (
	defaultMemory = 512 << 20
	defaultDisk   = 4 << 30

	MinMemory = 128 << 20
	minDisk   = 8 << 20
	maxDisk   = 8 << 40
	maxVCPUs  = 32 // Firecracker's limit
)

// Rate limits on a VM's private disk, so that one VM can't slow the other VMs or a server's Raft log on the same disk.
const (
	DiskBytesPerSecond    = 256 << 20
	DiskRequestsPerSecond = 10_000
)

// Machine is the virtual hardware that a profile asks for.
type Machine struct {
	VCPUs        int
	Memory, Disk int64
	// VMM holds the limits on the whole VMM process, which apply if the host has cgroups.
	VMM  keeper.Limits
	Init vmboot.Options
}

// NewMachine sizes a VM for a profile. enforced lists the limits that the keeper can enforce on this host.
func NewMachine(p *api.Profile, enforced []string) (Machine, error) {
	m := Machine{
		VCPUs:  int(max(1, min(math.Ceil(p.GetCpus()), float64(runtime.NumCPU()), maxVCPUs))),
		Memory: cmp.Or(p.GetMemory(), defaultMemory) >> 20 << 20,
		Disk:   min(cmp.Or(p.GetDisk(), defaultDisk), maxDisk) >> 12 << 12,
		Init: vmboot.Options{
			Root: slices.Contains(p.GetPermit(), "root"), Exec: slices.Contains(p.GetPermit(), "workspace-exec"), Pids: p.GetPids(),
		},
	}
	switch {
	case m.Memory < MinMemory:
		return Machine{}, tooSmall("memory", p.GetMemory(), MinMemory)
	case m.Disk < minDisk:
		return Machine{}, tooSmall("disk", p.GetDisk(), minDisk)
	}
	// Besides the guest's memory, the VMM needs its own memory, page tables and a disk cache. Besides a thread for each
	// vCPU, it needs a few threads of its own and KVM's.
	m.VMM = keeper.Limits{CPUs: p.GetCpus(), Memory: m.Memory + m.Memory/64 + 128<<20, Pids: int64(m.VCPUs) + 16, FileSize: m.Disk}
	if !slices.Contains(enforced, "cpus") && p.GetCpus() < float64(m.VCPUs) {
		m.Init.CPUs = p.GetCpus()
	}
	return m, nil
}

// MachineFor returns the machine that a sandbox gets on this host.
func MachineFor(s driver.Spec) (Machine, error) {
	m, err := NewMachine(s.Profile, keeper.Enforces())
	m.Init.Builtin = s.Builtin != ""
	return m, err
}

func tooSmall(key string, asked, least int64) error {
	return fmt.Errorf("a VM needs at least %s of %s, and the profile gives %s; raise its %[2]s",
		humanize.IBytes(uint64(least)), key, humanize.IBytes(uint64(max(asked, 0))))
}
