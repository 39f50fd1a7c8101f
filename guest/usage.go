package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"holdco/internal/channel"
)

const (
	// loadWindow is how long CPU use is sampled. /proc/loadavg is no use, since in a namespace sandbox it shows the host's load.
	loadWindow = 250 * time.Millisecond
	// tick is the unit of the times in /proc, on every architecture that Holdco runs on.
	tick = 10 * time.Millisecond
)

// usageMu allows one report at a time, so that a file in /proc that blocks can tie up only one of init's threads.
var usageMu sync.Mutex

// sample is what /proc/PID/stat says of a process.
type sample struct {
	name string
	// own is the process's CPU time in ticks, and collected is the CPU time of the children that it has reaped.
	own, collected int64
	pages          int64
	// idle is set for a kernel thread, and for a process that has ended.
	idle bool
}

// Usage implements channel.Guest.
func (in *Init) Usage() (channel.Usage, error) {
	usageMu.Lock()
	defer usageMu.Unlock()
	began := time.Now()
	before, err := sampleAll()
	if err != nil {
		return channel.Usage{}, err
	}
	time.Sleep(loadWindow)
	window := time.Since(began)
	after, err := sampleAll()
	if err != nil {
		return channel.Usage{}, err
	}
	load := func(ticks int64) uint32 { return uint32(1000 * time.Duration(max(ticks, 0)) * tick / window) }
	u := channel.Usage{MilliCPUs: load(totalTicks(after) - totalTicks(before))}
	for pid, s := range after {
		if pid != 1 && !s.idle {
			p := channel.Process{Pid: pid, MilliCPUs: load(s.own - before[pid].own), Memory: uint64(s.pages) * uint64(os.Getpagesize()), Command: s.name}
			u.Processes, u.Memory, u.Busiest = u.Processes+1, u.Memory+p.Memory, append(u.Busiest, p)
		}
	}
	slices.SortFunc(u.Busiest, func(a, b channel.Process) int {
		return cmp.Or(cmp.Compare(b.MilliCPUs, a.MilliCPUs), cmp.Compare(b.Memory, a.Memory), cmp.Compare(a.Pid, b.Pid))
	})
	u.Busiest = u.Busiest[:min(len(u.Busiest), channel.MaxListed)]
	for i := range u.Busiest {
		describe(&u.Busiest[i])
	}
	return u, nil
}

// totalTicks sums the CPU time of all processes but init. It includes processes that have ended, whose time the kernel adds to the
// parent that reaped them.
func totalTicks(all map[uint32]sample) (ticks int64) {
	for pid, s := range all {
		ticks += s.collected
		if pid != 1 {
			ticks += s.own
		}
	}
	return ticks
}

func sampleAll() (map[uint32]sample, error) {
	entries, err := os.ReadDir("/proc")
	all := map[uint32]sample{}
	for _, entry := range entries {
		if pid, err := strconv.ParseUint(entry.Name(), 10, 32); err == nil {
			if s, ok := parseStat(readProcFile(uint32(pid), "stat", 1024)); ok {
				all[uint32(pid)] = s
			}
		}
	}
	return all, err
}

// readProcFile returns up to limit bytes of a file in /proc/PID, or nothing if the process has gone.
func readProcFile(pid uint32, file string, limit int64) []byte {
	f, err := os.Open(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, limit))
	return data
}

func parseStat(line []byte) (sample, bool) {
	// The columns, as proc_pid_stat(5) numbers them.
	const state, flags, utime, stime, cutime, cstime, rss = 3, 9, 14, 15, 16, 17, 24
	const kernelThread = 0x00200000
	// A process chooses its name, which may hold spaces and brackets.
	open, shut := bytes.IndexByte(line, '('), bytes.LastIndexByte(line, ')')
	fields := strings.Fields(string(line[shut+1:]))
	if open < 0 || shut < open || len(fields) <= rss-state {
		return sample{}, false
	}
	number := func(column int) int64 {
		n, _ := strconv.ParseInt(fields[column-state], 10, 64)
		return n
	}
	return sample{
		name: string(line[open+1 : shut]), own: number(utime) + number(stime), collected: number(cutime) + number(cstime),
		pages: number(rss), idle: fields[0] == "Z" || number(flags)&kernelThread != 0,
	}, true
}

// describe fills in a process's user and command line.
func describe(p *channel.Process) {
	if line := bytes.TrimRight(readProcFile(p.Pid, "cmdline", channel.MaxCommandLine), "\x00"); len(line) > 0 {
		p.Command = strings.ReplaceAll(string(line), "\x00", " ")
	}
	p.User = uint32(worker.id) // the default, in case the process has just ended
	if _, users, found := strings.Cut(string(readProcFile(p.Pid, "status", 1024)), "\nUid:"); found {
		_, _ = fmt.Sscan(users, &p.User)
	}
}
