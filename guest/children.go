package guest

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// children starts and reaps the processes of a sandbox. As process 1, init must reap every orphan, so it waits for any child at all. It
// can't use os/exec, because that reaping would take the exit statuses that os/exec waits for. Doing without it also saves a blocked
// thread for each child.
type children struct {
	starter  *starter
	oomScore *os.File
	ownScore string

	mu      sync.Mutex
	waiting map[int]child
}

// child is a command that has not been reaped yet.
type child struct {
	status chan<- int
	helper bool
}

func newChildren(s *starter) (*children, error) {
	const path = "/proc/self/oom_score_adj"
	own, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("init needs /proc: %w", err)
	}
	c := &children{starter: s, ownScore: strings.TrimSpace(string(own)), waiting: map[int]child{}}
	if c.oomScore, err = os.OpenFile(path, os.O_WRONLY, 0); err != nil {
		return nil, err
	}
	// Hide init's memory and descriptors from commands of the same user. This must come after opening oom_score_adj, since it also stops
	// init from opening that file.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, os.NewSyscallError("prctl", err)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	go func() {
		for range exits {
			for c.collectOne() {
			}
		}
	}()
	return c, nil
}

// start forks a command. It returns the process id, and a channel that will receive the exit status.
func (c *children) start(from *starter, path string, args []string, attr *syscall.ProcAttr, helper bool) (int, <-chan int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A child inherits init's OOM score, so raise that score just for the fork. When memory runs out, the kernel then kills commands
	// first, then Holdco's helper commands, and init last. Errors here and from Setpriority are ignored, since the command still works.
	score := channel.CommandOOMScore
	if helper {
		score = channel.HelperOOMScore
	}
	_, _ = c.oomScore.WriteString(strconv.Itoa(score))
	pid, err := from.forkExec(path, args, attr)
	_, _ = c.oomScore.WriteString(c.ownScore)
	if err != nil {
		return 0, nil, err
	}
	if !helper {
		_ = unix.Setpriority(unix.PRIO_PGRP, pid, channel.CommandNice)
	}
	status := make(chan int, 1)
	c.waiting[pid] = child{status, helper}
	return pid, status, nil
}

// isHelper reports whether the host started a process with channel.Command.Helper set. A helper's children are not helpers.
func (c *children) isHelper(pid int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.waiting[pid].helper
}

func (c *children) collectOne() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var how unix.WaitStatus
	pid, err := unix.Wait4(-1, &how, unix.WNOHANG|unix.WALL, nil)
	if pid <= 0 {
		return errors.Is(err, unix.EINTR)
	}
	if how.Stopped() {
		// Only a traced child is reported as stopped. It called PTRACE_TRACEME and would wait forever, since init is not a debugger.
		_ = unix.Kill(pid, unix.SIGKILL)
		return true
	}
	if ended, ok := c.waiting[pid]; ok {
		delete(c.waiting, pid)
		if how.Signaled() {
			ended.status <- 128 + int(how.Signal())
		} else {
			ended.status <- how.ExitStatus()
		}
	}
	return true
}

// killGroup kills a command's process group, unless the command was already reaped and its id may have been reused.
func (c *children) killGroup(pid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.waiting[pid]; ok {
		_ = unix.Kill(-pid, unix.SIGKILL) // This fails only if the whole group has ended.
	}
}
