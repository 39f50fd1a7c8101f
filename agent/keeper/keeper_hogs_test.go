package keeper

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"holdco/internal/channel"
)

// fakeProc returns a /proc with the keeper, init and a harness, which are all runnable. The harness is the largest process.
func fakeProc(hostRunning, availableMiB int) fstest.MapFS {
	proc := fstest.MapFS{
		"loadavg": {Data: fmt.Appendf(nil, "1.0 1.0 1.0 %d/900 77\n", hostRunning)},
		"meminfo": {Data: fmt.Appendf(nil, "MemTotal: %d kB\nMemFree: 1 kB\nMemAvailable: %d kB\n", 1000<<10, availableMiB<<10)},
	}
	addProcess(proc, 1, "R", channel.CommandNice, 5)
	addProcess(proc, 2, "R", 0, 5)
	addProcess(proc, 3, "R", 0, 400)
	return proc
}

func addProcess(proc fstest.MapFS, pid int, state string, nice, mebibytes int) {
	stat := &fstest.MapFile{Data: fmt.Appendf(nil, "%d (a) S (b) %s%s %d 1 0\n", pid, state, strings.Repeat(" 0", 15), nice)}
	proc[fmt.Sprintf("%d/stat", pid)], proc[fmt.Sprintf("%d/task/%[1]d/stat", pid)] = stat, stat
	proc[fmt.Sprintf("%d/status", pid)] = &fstest.MapFile{Data: fmt.Appendf(nil, "Name:\ta\nRssAnon:\t%d kB\nRssShmem:\t0 kB\n", mebibytes<<10)}
}

func TestOnlyTheCommandsOfABusySandboxAreSlowed(t *testing.T) {
	for _, c := range []struct {
		name                    string
		hostRunning, ownRunning int
		want                    []int
	}{
		{"a hog", 50, 3, []int{4, 5, 6, 7}},
		{"a hog's neighbour", 50, 2, nil},
		{"a calm host", 2, 3, nil},
	} {
		proc := fakeProc(c.hostRunning, 900)
		addProcess(proc, 4, "S", channel.CommandNice, 1)
		for i := range c.ownRunning {
			addProcess(proc, 5+i, "R", channel.CommandNice, 1)
		}
		var slowed []int
		slowBusyCommands(proc, 2, func(thread int) { slowed = append(slowed, thread) })
		if !slices.Equal(slowed, c.want) {
			t.Errorf("in %s, these were slowed: %v", c.name, slowed)
		}
	}
}

func TestOnlyTheLargestCommandOfAMemoryHogIsEnded(t *testing.T) {
	for _, c := range []struct {
		name                   string
		availableMiB, limitMiB int
		want                   int
	}{{"a hog", 50, 400, 5}, {"a hog's neighbour", 50, 500, 0}, {"a host with room", 200, 400, 0}} {
		proc := fakeProc(1, c.availableMiB)
		addProcess(proc, 4, "R", channel.CommandNice, 200)
		addProcess(proc, 5, "S", channel.CommandNice, 300)
		if got := memoryHog(proc, int64(c.limitMiB)<<20); got != c.want {
			t.Errorf("in %s, process %d was chosen", c.name, got)
		}
	}
}

func TestTheHostsMemoryIsThatOfItsTightestCgroup(t *testing.T) {
	top := tree(t, map[string]string{"a/memory.max": "300\n", "a/b/memory.max": "max\n", "a/b/c/memory.limit_in_bytes": "700\n"})
	if tight, loose := lowestMemoryLimit(top+"/a/b/c", 1000), lowestMemoryLimit(top, 1000); tight != 300 || loose != 1000 {
		t.Errorf("the limits are %d and %d", tight, loose)
	}
}
