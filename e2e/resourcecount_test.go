package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// This file has helpers for leak_test.go, which count the resources that an agent holds.

// resourceCounts counts the resources that an agent and its sandboxes hold on this machine. Other programs' are left out.
type resourceCounts struct {
	Processes, Mounts, Namespaces, Interfaces, Cgroups, Descriptors, Files int
	Bytes                                                                  int64
}

// resourceCounter counts the resources of the agent whose data folder is dir.
type resourceCounter struct {
	t   *testing.T
	dir string
	// cgroups holds every cgroup that has appeared in a keeper's state file. A keeper lists a cgroup there before creating it.
	cgroups map[string]bool
}

func (s *resourceCounter) noteCgroups() {
	states, _ := filepath.Glob(filepath.Join(s.dir, "*", "*", "*", "keeper", "state.json")) // Glob fails only for a malformed pattern.
	for _, path := range states {
		var state struct{ Cgroups []string }
		if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &state) == nil {
			for _, dir := range state.Cgroups {
				s.cgroups[dir] = true
			}
		}
	}
}

// processes returns the /proc folders of the agent, of each process with the agent's folder in its command line, and of their
// descendants.
func (s *resourceCounter) processes(agent int) []string {
	all, err := filepath.Glob("/proc/[0-9]*")
	check(s.t, err)
	ours, parents := map[string]bool{fmt.Sprint("/proc/", agent): true}, map[string]string{}
	for _, process := range all {
		line, _ := os.ReadFile(process + "/cmdline") // The process may have ended.
		stat, _ := os.ReadFile(process + "/stat")
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 {
			parents[process] = "/proc/" + fields[1]
		}
		if strings.Contains(string(line), s.dir) {
			ours[process] = true
		}
	}
	for before := 0; before != len(ours); {
		before = len(ours)
		for process, parent := range parents {
			if ours[parent] {
				ours[process] = true
			}
		}
	}
	return slices.Collect(maps.Keys(ours))
}

func (s *resourceCounter) count(agent int) resourceCounts {
	var c resourceCounts
	count := func(path, text string) int {
		data, _ := os.ReadFile(path) // the process may have ended
		return strings.Count(string(data), text)
	}
	kinds, seen := []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}, map[string]bool{"": true}
	for _, kind := range kinds {
		own, _ := os.Readlink("/proc/self/ns/" + kind)
		seen[own] = true
	}
	c.Mounts = count("/proc/self/mountinfo", s.dir)
	for _, process := range s.processes(agent) {
		open, _ := os.ReadDir(process + "/fd")
		c.Processes, c.Descriptors = c.Processes+1, c.Descriptors+len(open)
		for _, kind := range kinds {
			name, _ := os.Readlink(process + "/ns/" + kind)
			if seen[name] {
				continue
			}
			seen[name] = true
			switch c.Namespaces++; kind {
			case "mnt":
				c.Mounts += count(process+"/mountinfo", "\n")
			case "net":
				c.Interfaces += count(process+"/net/dev", ":")
			}
		}
	}
	s.noteCgroups()
	for dir := range s.cgroups {
		if _, err := os.Stat(dir); err == nil {
			c.Cgroups++
		}
	}
	check(s.t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil //nolint:nilerr // The file was removed during the walk.
		}
		// The host's record is expected to grow, so it is not counted.
		if info, err := entry.Info(); err == nil && path != filepath.Join(s.dir, "record") {
			if c.Files++; !entry.IsDir() {
				c.Bytes += info.Size()
			}
		}
		return nil
	}))
	return c
}
