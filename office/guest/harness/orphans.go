package harness

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

const (
	tagVariable = "HOLDCO_HARNESS_RUN"
	tagFile     = ".holdco-harness-run"
	// maxKillRounds limits how often killAll looks again, since processes may start others while it kills them.
	maxKillRounds = 20
)

// processTag marks every process that one harness process starts, through an environment variable. A harness that is killed leaves
// its current tool running in a separate session, and the tag lets the next harness find and kill that tool. This is only
// housekeeping, since a process can drop the variable.
type processTag struct {
	id string
	// file holds the id while a turn is under way.
	file string
}

// newProcessTag returns a new tag. If the previous harness died during a turn, it first kills that harness's processes.
func newProcessTag(scratch string) processTag {
	r := processTag{rand.Text(), filepath.Join(scratch, tagFile)}
	if last, err := os.ReadFile(r.file); err == nil {
		processTag{id: string(last)}.killAll()
		r.endTurn()
	}
	return r
}

func (r processTag) envVar() string { return tagVariable + "=" + r.id }

// beginTurn stores the tag. If that fails, as on a full disk, the turn still runs.
func (r processTag) beginTurn() { _ = os.WriteFile(r.file, []byte(r.id), 0o600) }

func (r processTag) endTurn() { _ = os.Remove(r.file) }

func (r processTag) killAll() {
	for range maxKillRounds {
		found := false
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil {
				continue
			}
			env, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // The process may have ended, or be another user's.
			if slices.ContainsFunc(bytes.Split(env, []byte{0}), func(pair []byte) bool { return string(pair) == r.envVar() }) {
				found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
			}
		}
		if !found {
			return
		}
	}
}
