package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"holdco/agent/driver"
)

const stateVersion = 1

// state lists what a sandbox has outside its folder, so that a later agent can adopt or destroy it.
type state struct {
	Version int      `json:"version"`
	Keeper  identity `json:"keeper"`
	Cgroups []string `json:"cgroups"`
	// Dir is where the state was saved. If loadState reads it from another folder while Dir still exists, that folder is a copy.
	Dir string `json:"dir,omitempty"`
}

// save writes the state file. It does not sync, since no process or cgroup survives a reboot.
func (s state) save(dir string) error {
	s.Dir = dir
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, stateFile)
	if err := os.WriteFile(path+".next", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".next", path)
}

// loadState returns an empty state if the file is missing, or was truncated by a crash of the machine. It does the same for
// a copy of a sandbox's folder, since the processes that are named there belong to the original.
func loadState(dir string) (state, error) {
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return state{}, err
	}
	var s state
	if json.Unmarshal(data, &s) == nil && s.Version > stateVersion {
		return state{}, fmt.Errorf("a newer release of Holdco started the sandbox in %s; use that release", dir)
	}
	original, lost := os.Stat(s.Dir)
	if here, err := os.Stat(dir); lost == nil && err == nil && !os.SameFile(original, here) {
		return state{}, nil
	}
	return s, nil
}

// Destroy ends the sandbox in dir, whatever state it is in, and removes dir. If it fails it can be
// called again.
func Destroy(ctx context.Context, dir string) error {
	if dir == "" {
		return errors.New("destroying a sandbox needs its folder")
	}
	s, err := loadState(dir)
	if err != nil {
		return err
	}
	if err := killKeeper(ctx, s.Keeper); err != nil {
		return fmt.Errorf("ending the sandbox's processes: %w", err)
	}
	if err := removeCgroups(ctx, s.Cgroups); err != nil {
		return err
	}
	return removeAll(dir)
}

// killKeeper kills a keeper and waits for it. Process 1 of a PID namespace exits only after all the others, so none is left.
func killKeeper(ctx context.Context, keeper identity) error {
	p, err := keeper.find()
	if errors.Is(err, driver.ErrGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer p.close()
	if err := unix.PidfdSendSignal(p.fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return err
	}
	defer context.AfterFunc(ctx, p.close)()
	if !p.await() {
		return context.Cause(ctx)
	}
	return nil
}

// removeAll is os.RemoveAll, but also removes folders whose permissions a jailed program has taken away.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll below reports any folder that is still unreadable.
		}
		return nil
	})
	return os.RemoveAll(dir)
}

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
type process struct {
	file *os.File
	fd   int // valid until close
}

func watch(pidfd int) *process {
	_ = unix.SetNonblock(pidfd, true) // can't fail on an open descriptor
	return &process{os.NewFile(uintptr(pidfd), "pidfd"), pidfd}
}

func (p *process) close() { p.file.Close() }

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

// readLog returns the end of what keepLog wrote.
func readLog(dir string) string {
	path := filepath.Join(dir, logFile)
	return readEnd(path+".old", path)
}

// readEnd concatenates those of the files that exist, and returns the end of the result as plain text.
func readEnd(paths ...string) string {
	var all []byte
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		all = append(all, data...)
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		} else if r == '\t' {
			return ' '
		}
		return -1
	}, string(all[max(0, len(all)-shownBytes):])))
}

// exitDetails returns the keeper's error and the end of the program's output, as a suffix for an error message.
func exitDetails(dir string) string {
	var words string
	if outcome := readEnd(filepath.Join(dir, outcomeFile)); outcome != "" {
		words = ": " + outcome
	}
	if log := readLog(dir); log != "" {
		words += "; the end of its output:\n" + log
	}
	return words
}
