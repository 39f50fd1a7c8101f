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
	// maxKillRounds bounds the chase after processes that start others as they are ended.
	maxKillRounds = 20
)

// processTag is the life of one Command. A harness that is killed leaves its tool running in a session of its own,
// so all that it starts is marked through the environment. That is housekeeping: a process can shed the mark.
type processTag struct {
	id string
	// file holds the id while a turn is under way.
	file string
}

// newProcessTag first ends what is left of a run that died in a turn.
func newProcessTag(scratch string) processTag {
	r := processTag{rand.Text(), filepath.Join(scratch, tagFile)}
	if last, err := os.ReadFile(r.file); err == nil {
		processTag{id: string(last)}.killAll()
		r.endTurn()
	}
	return r
}

func (r processTag) envVar() string { return tagVariable + "=" + r.id }

// beginTurn may fail, as on a full disk, and the turn is played all the same.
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
			env, _ := os.ReadFile("/proc/" + entry.Name() + "/environ") // It may have ended, or be another user's.
			if slices.ContainsFunc(bytes.Split(env, []byte{0}), func(pair []byte) bool { return string(pair) == r.envVar() }) {
				found = syscall.Kill(pid, syscall.SIGKILL) == nil || found
			}
		}
		if !found {
			return
		}
	}
}
