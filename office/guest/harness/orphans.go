package harness

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Each harness process has a random tag, which every process that it starts inherits in an environment variable. A harness that is
// killed leaves its current command running in a separate session, and the tag lets the next harness find and kill that command. This
// is cleanup and not security, since a process can unset the variable.
const (
	tagVariable = "HOLDCO_HARNESS_RUN"
	// tagFile, in the scratch folder, holds the tag while a turn is under way.
	tagFile = ".holdco-harness-run"
	// maxKillRounds limits how often killTagged looks again, since processes may start others while it kills them.
	maxKillRounds = 20
)

func killTagged(tag string) {
	for range maxKillRounds {
		found := false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			env, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // The process may have ended, or be another user's.
			if slices.Contains(strings.Split(string(env), "\x00"), tagVariable+"="+tag) {
				found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
			}
		}
		if !found {
			return
		}
	}
}
