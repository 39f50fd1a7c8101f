package foreman

import (
	"os"
	"strings"
)

// hostMemoryKills returns the host kernel's count of the processes that it has killed for want of memory, or "" if it
// gives none. To a harness that shares that kernel, such a kill looks the same as one by its worker's command.
func hostMemoryKills() string {
	counters, _ := os.ReadFile("/proc/vmstat")
	_, rest, _ := strings.Cut(string(counters), "\noom_kill ")
	count, _, _ := strings.Cut(rest, "\n")
	return count
}
