package keeper

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	cgroupPrefix = "holdco-"
	cpuPeriod    = 100_000 // microseconds, and the kernel's default
	minCPUQuota  = 1000
)

// Enforces lists which of the limits cpus, memory and pids this host can enforce. The first two need a cgroup in which this
// process may create others.
func Enforces() []string {
	var limits []string
	parents := hostCgroups()
	if _, ok := parents["cpu"]; ok {
		limits = append(limits, "cpus")
	}
	if _, ok := parents["memory"]; ok {
		limits = append(limits, "memory")
	}
	return append(limits, "pids")
}

// setting is one write to a cgroup's file.
type setting struct {
	file  string
	value string
	// ignoreErr is an error that the write may return harmlessly, because the limit is enforced anyway.
	ignoreErr error
}

// cgroupPlan maps the cgroups of one sandbox to their settings.
type cgroupPlan map[string][]setting

func planCgroups(parents map[string]cgroupParent, l Limits) cgroupPlan {
	plan, name := cgroupPlan{}, newCgroupName()
	add := func(controller string, v1, v2 []setting) {
		parent, ok := parents[controller]
		if !ok {
			return
		}
		if parent.unified {
			v1 = v2
		}
		dir := filepath.Join(parent.dir, name)
		plan[dir] = append(plan[dir], v1...)
	}
	// Make a cpu cgroup even with no limit, so that a sandbox can't get a larger share of the CPU by running more processes.
	add("cpu", nil, nil)
	if l.CPUs > 0 {
		quota := strconv.Itoa(max(minCPUQuota, int(l.CPUs*cpuPeriod)))
		// Cgroup version 1 refuses a quota above the parent's. The parent's lower quota then applies, so EINVAL is ignored.
		add("cpu", []setting{{"cpu.cfs_quota_us", quota, unix.EINVAL}},
			[]setting{{"cpu.max", fmt.Sprint(quota, " ", cpuPeriod), nil}})
	}
	if bytes := strconv.FormatInt(l.Memory, 10); l.Memory > 0 {
		// The swap files are missing if the kernel does not account for swap.
		add("memory", []setting{{"memory.limit_in_bytes", bytes, nil}, {"memory.memsw.limit_in_bytes", bytes, fs.ErrNotExist}},
			[]setting{{"memory.max", bytes, nil}, {"memory.swap.max", "0", fs.ErrNotExist}})
	}
	if l.Pids > 0 {
		const kernelMax = 1 << 22
		both := []setting{{"pids.max", strconv.FormatInt(min(l.Pids, kernelMax), 10), nil}}
		add("pids", both, both)
	}
	return plan
}

func newCgroupName() string { return cgroupPrefix + strings.ToLower(rand.Text()[:16]) }

// below returns the sandbox's cgroup below parent. If the plan has no cgroup there, below adds one.
func (p cgroupPlan) below(parent string) string {
	for dir := range p {
		if filepath.Dir(dir) == parent {
			return dir
		}
	}
	dir := filepath.Join(parent, newCgroupName())
	p[dir] = nil
	return dir
}

func (p cgroupPlan) dirs() []string { return slices.Sorted(maps.Keys(p)) }

func (p cgroupPlan) create() error {
	for dir, settings := range p {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return fmt.Errorf("making the sandbox's cgroup: %w", err)
		}
		for _, s := range settings {
			if err := writeControl(dir, s.file, s.value); err != nil && !errors.Is(err, s.ignoreErr) {
				return fmt.Errorf("setting the sandbox's limit to %s: %w", s.value, err)
			}
		}
	}
	return nil
}

// DefaultMemory is the memory limit of a sandbox whose profile sets none. Without a limit, one sandbox could starve the agent and get
// other sandboxes' processes killed. The limit is half of the host's memory, or of the parent cgroup's limit if that is lower. A sandbox
// keeps its files in memory, and files is the most bytes that they may take. The limit is always at least a third more than that.
func DefaultMemory(files int64) int64 {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // It fails only for a bad address.
	total := int64(host.Totalram) * int64(host.Unit)
	if parent, ok := hostCgroups()["memory"]; ok {
		total = lowestMemoryLimit(parent.dir, total)
	}
	return max(total/2, files+files/3)
}

// lowestMemoryLimit returns the least of total and the limits of a cgroup and its ancestors.
func lowestMemoryLimit(dir string, total int64) int64 {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, file := range []string{"memory.max", "memory.limit_in_bytes"} {
			if limit, err := strconv.ParseInt(strings.Join(readWords(dir, file), ""), 10, 64); err == nil {
				total = min(total, limit)
			}
		}
	}
	return total
}
