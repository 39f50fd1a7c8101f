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
	markName = "HOLDCO_HARNESS_RUN"
	runFile  = ".holdco-harness-run"
	// maxSweeps bounds the chase after processes that start others as they are ended.
	maxSweeps = 20
)

// run is the life of one Command. A harness that is killed leaves its tool running in a session of its own,
// so all that it starts is marked through the environment. That is housekeeping: a process can shed the mark.
type run struct {
	id string
	// file holds the id while a turn is under way.
	file string
}

// newRun first ends what is left of a run that died in a turn.
func newRun(scratch string) run {
	r := run{rand.Text(), filepath.Join(scratch, runFile)}
	if last, err := os.ReadFile(r.file); err == nil {
		run{id: string(last)}.killAll()
		r.endTurn()
	}
	return r
}

func (r run) envVar() string { return markName + "=" + r.id }

// beginTurn may fail, as on a full disk, and the turn is played all the same.
func (r run) beginTurn() { _ = os.WriteFile(r.file, []byte(r.id), 0o600) }

func (r run) endTurn() { _ = os.Remove(r.file) }

func (r run) killAll() {
	for range maxSweeps {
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
