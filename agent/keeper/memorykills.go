package keeper

import (
	"slices"
)

// MemoryKills counts the sandbox's processes that the host's kernel has killed for want of memory, whether the
// sandbox's or the host's. Without a cgroup for memory, it counts those of the whole host.
func (h *Handle) MemoryKills() int64 {
	s, _ := loadState(h.dir) // It has been read before, to take hold.
	if kills, counted := cgroupMemoryKills(s.Cgroups); counted {
		return kills
	}
	kills, _ := memoryKillsIn(readWords("/proc", "vmstat"))
	return kills
}

// cgroupMemoryKills reports false if none of the cgroups is one for memory.
func cgroupMemoryKills(dirs []string) (kills int64, counted bool) {
	for _, dir := range dirs {
		if kills, counted := memoryKillsIn(slices.Concat(readWords(dir, "memory.events"), readWords(dir, "memory.oom_control"))); counted {
			return kills, true
		}
	}
	return 0, false
}

func memoryKillsIn(counters []string) (kills int64, counted bool) {
	i := slices.Index(counters, "oom_kill")
	if i < 0 || i+1 == len(counters) {
		return 0, false
	}
	return number(counters[i+1]), true
}
