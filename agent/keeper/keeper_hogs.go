package keeper

import (
	"bytes"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// This file limits a sandbox's CPU and memory on a host that lacks the cgroups to do so. It acts only while the host is short of
// CPU or memory.

const (
	hogCheckInterval = time.Second
	// busyPerCPU is how many runnable threads a sandbox may have for each CPU before its commands are slowed.
	busyPerCPU = 4
	// The host is short of memory when less than its total divided by minAvailableDivisor is available.
	minAvailableDivisor = 10
)

// watchHogs slows or kills the commands that hog the host, and never returns. It can't affect other sandboxes, since the keeper's
// /proc lists only its own. Commands are told apart from Holdco's processes by their nice value, channel.CommandNice.
func (cfg *config) watchHogs() {
	proc, busy := os.DirFS("/proc"), busyPerCPU*runtime.NumCPU()
	for range time.Tick(hogCheckInterval) {
		if !slices.Contains(cfg.Enforced, "cpus") {
			slowBusyCommands(proc, busy, makeIdle)
		}
		if slices.Contains(cfg.Enforced, "memory") {
			continue
		}
		if pid := memoryHog(proc, cfg.Limits.Memory); pid != 0 {
			_ = unix.Kill(pid, unix.SIGKILL) // The process may have ended.
		}
	}
}

// makeIdle gives a thread and its future children the lowest CPU priority. They still get any CPU that is otherwise idle.
// SchedSetAttr works only on a thread of the keeper's own user.
func makeIdle(thread int) {
	const leastPriority = 19
	_ = unix.Setpriority(unix.PRIO_PROCESS, thread, leastPriority)
	_ = unix.SchedSetAttr(thread, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: leastPriority}, 0)
}

// slowBusyCommands slows a sandbox that hogs the CPU. If its commands have more than busy runnable threads, it calls slow for all
// their threads. It begins before its scan of /proc is complete, since those threads would otherwise starve the scan itself.
func slowBusyCommands(proc fs.FS, busy int, slow func(thread int)) {
	load, _ := fs.ReadFile(proc, "loadavg")
	if running, _, _ := strings.Cut(field(load, 3), "/"); number(running) <= int64(busy) {
		return
	}
	var found []int
	running := 0
	for _, pid := range numbered(proc, ".") {
		for _, thread := range numbered(proc, pid+"/task") {
			stat := statOf(proc, pid+"/task/"+thread)
			if number(field(stat, statNice)) < channel.CommandNice {
				continue
			}
			found = append(found, int(number(thread)))
			if field(stat, statState) == "R" {
				running++
			}
		}
		if running > busy {
			for _, thread := range found {
				slow(thread)
			}
			found = found[:0]
		}
	}
}

// memoryHog returns the pid of the largest command, if the host is short of memory and the commands use more than limit.
// Otherwise it returns 0.
func memoryHog(proc fs.FS, limit int64) (hog int) {
	host, _ := fs.ReadFile(proc, "meminfo")
	if kilobytes(host, "MemAvailable:") >= kilobytes(host, "MemTotal:")/minAvailableDivisor {
		return 0
	}
	var all, largest int64
	for _, pid := range numbered(proc, ".") {
		if number(field(statOf(proc, pid), statNice)) < channel.CommandNice {
			continue
		}
		status, _ := fs.ReadFile(proc, pid+"/status") // The process may have ended.
		size := kilobytes(status, "RssAnon:") + kilobytes(status, "RssShmem:") + kilobytes(status, "VmSwap:")
		all += size
		if size > largest {
			hog, largest = int(number(pid)), size
		}
	}
	if all<<10 <= limit {
		return 0
	}
	return hog
}

// The indexes of the state and the nice value among the fields that statOf returns.
const statState, statNice = 0, 16

// statOf returns the fields of a stat file after the program's name, which may itself hold spaces and brackets.
func statOf(proc fs.FS, dir string) []byte {
	stat, _ := fs.ReadFile(proc, dir+"/stat") // The process may have ended.
	return stat[bytes.LastIndexByte(stat, ')')+1:]
}

// numbered lists the ids of the processes or threads in a folder of /proc, except the keeper's.
func numbered(proc fs.FS, dir string) (names []string) {
	entries, _ := fs.ReadDir(proc, dir) // The process may have ended.
	for _, entry := range entries {
		if number(entry.Name()) > 1 {
			names = append(names, entry.Name())
		}
	}
	return names
}

func kilobytes(table []byte, key string) int64 {
	_, rest, _ := bytes.Cut(table, []byte(key))
	return number(field(rest, 0))
}

func field(text []byte, index int) string {
	if words := bytes.Fields(text); index < len(words) {
		return string(words[index])
	}
	return ""
}

// number parses a decimal number, and returns 0 for any other text.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
