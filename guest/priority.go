package guest

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// maxHarnessProcesses is how many of a sandbox's processes are kept from a model's commands, at most.
const maxHarnessProcesses = 128

// isShell reports whether a start is that of a shell. Every harness runs its model's commands in one.
func isShell(start channel.Start) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, path.Base(start.Programs[0].Paths[0]))
}

// lowerPriority makes an ordinary command of a process that has inherited a helper's standing. It then loses to the
// harness when memory or CPU is short, and leaves it some processes, so that the model can still be told and can still
// start a shell to clean up. These are preferences: the command runs without them too.
func (p process) lowerPriority() {
	score, lowest := p.file("oom_score_adj"), strconv.Itoa(channel.CommandOOMScore)
	if now, err := os.ReadFile(score); err != nil || strings.TrimSpace(string(now)) == lowest {
		return
	}
	_ = os.WriteFile(score, []byte(lowest), 0)
	_ = unix.Setpriority(unix.PRIO_PROCESS, int(p), channel.CommandNice)
	var all unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &all) == nil && all.Cur != unix.RLIM_INFINITY {
		most := all.Cur - min(all.Cur/4, maxHarnessProcesses)
		_ = unix.Prlimit(int(p), unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}, nil)
	}
}
