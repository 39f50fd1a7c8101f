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

// maxHarnessProcesses is the most processes of a sandbox's limit that are reserved for its harness.
const maxHarnessProcesses = 128

// isShell reports whether a start runs a shell. Every harness runs its model's commands in a shell.
func isShell(start channel.Start) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, path.Base(start.Programs[0].Paths[0]))
}

// lowerPriority gives a shell that a harness starts the OOM score and nice value of an ordinary command, and a lower limit
// on processes. When a model's command uses up memory, CPU or processes, the harness then survives to tell the model, and
// can still start a shell to clean up. Errors are ignored, since the command also works without these settings.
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
