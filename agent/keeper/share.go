package keeper

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// DefaultMemory is the limit of a sandbox whose profile sets none: half of the host's memory, or more if it must hold
// that many bytes of files. Without one, the kernel would take the agent's pages, and then a neighbour's processes.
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

// lowerPriority puts the jail behind the agent and the keeper when memory or CPU is short. Both are preferences, so the
// jail runs without them too.
func (cfg *config) lowerPriority() error {
	const path = "/proc/self/oom_score_adj"
	if inherited, _ := strconv.Atoi(strings.Join(readWords(filepath.Split(path)), "")); inherited < channel.InitOOMScore {
		_ = os.WriteFile(path, []byte(strconv.Itoa(channel.InitOOMScore)), 0)
	}
	if cfg.Nice {
		_ = unix.Setpriority(unix.PRIO_PROCESS, 0, channel.CommandNice)
	}
	return nil
}
