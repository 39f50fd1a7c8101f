package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// This file reads and writes the files of cgroups on the host, for the agent, the keeper and the jail.

// cgroupMemoryKills returns the count of OOM kills in the first of dirs that is a memory cgroup. counted is false if none is.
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

// removeCgroups removes a sandbox's cgroups. It retries, since a cgroup counts its processes for a moment after they exit.
func removeCgroups(ctx context.Context, dirs []string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var errs []error
	for _, dir := range dirs {
		if !strings.HasPrefix(filepath.Base(dir), cgroupPrefix) {
			continue
		}
		err := removeCgroup(dir)
		for errors.Is(err, unix.EBUSY) && ctx.Err() == nil {
			time.Sleep(5 * time.Millisecond)
			err = removeCgroup(dir)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, fmt.Errorf("removing the cgroup %s: %w", dir, err))
		}
	}
	return errors.Join(errs...)
}

func writeControl(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// removeCgroup removes a cgroup, and any cgroups that a jail made below it.
func removeCgroup(dir string) error {
	entries, _ := os.ReadDir(dir) // Rmdir reports any problem.
	for _, e := range entries {
		if e.IsDir() {
			_ = removeCgroup(filepath.Join(dir, e.Name()))
		}
	}
	return unix.Rmdir(dir)
}

func readWords(dir, file string) []string {
	data, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Fields(string(data))
}
