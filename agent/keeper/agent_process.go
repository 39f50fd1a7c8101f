package keeper

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"holdco/agent/driver"
)

// identity identifies one process forever. A pid alone would not, since pids are reused.
type identity struct {
	Pid     int    `json:"pid"`
	Started string `json:"started"` // clock ticks since Boot
	Boot    string `json:"boot"`
}

func identify(pid int) (identity, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return identity{}, fmt.Errorf("reading the boot's id: %s", err.Error())
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return identity{}, err
	}
	const startTime = 19 // counted from the field after the name, which may itself hold spaces
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startTime {
		return identity{}, os.ErrNotExist
	}
	return identity{Pid: pid, Started: fields[startTime], Boot: strings.TrimSpace(string(boot))}, nil
}

// find opens the process. It returns driver.ErrGone if the process no longer exists.
func (id identity) find() (*process, error) {
	if id.Pid <= 0 {
		return nil, driver.ErrGone
	}
	fd, err := unix.PidfdOpen(id.Pid, 0)
	// EINVAL and ENOENT mean that the pid now belongs to a thread.
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, driver.ErrGone
	} else if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	// Check the identity after opening the pidfd, so that the pidfd is known to refer to the process that was checked.
	now, err := identify(id.Pid)
	if err == nil && now == id {
		return watch(fd), nil
	}
	unix.Close(fd)
	if err == nil || errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		return nil, driver.ErrGone
	}
	return nil, err
}

// process is a pidfd. Waiting on it takes no thread, and works for a process that is not our child.
type process struct{ file *os.File }

func watch(pidfd int) *process {
	_ = unix.SetNonblock(pidfd, true) // can't fail on an open descriptor
	return &process{os.NewFile(uintptr(pidfd), "pidfd")}
}

func (p *process) close() { p.file.Close() }

func (p *process) use(f func(fd int)) {
	if raw, err := p.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { f(int(fd)) }) // fails only after close
	}
}

func (p *process) kill() (err error) {
	p.use(func(fd int) { err = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) })
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

func (p *process) running() (running bool) {
	p.use(func(fd int) { running = !hasExited(fd) })
	return running
}

// await returns true once the process has exited, and reaps it if it is our child. It returns false if close is called first.
func (p *process) await() bool {
	raw, err := p.file.SyscallConn()
	return err == nil && raw.Read(func(fd uintptr) bool {
		if !hasExited(int(fd)) {
			return false
		}
		_ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED|unix.WNOHANG, nil) // fails if the process is not our child
		return true
	}) == nil
}

func hasExited(pidfd int) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
