package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/pipe"
)

// jail is the keeper's only child process. It runs JailMain, which then execs the jailed program.
type jail struct {
	pid    int
	conn   net.Conn
	logged chan struct{}
	// exited is set by wait if the program exited by itself, and not because of a signal.
	exited bool
}

// forkJail starts JailMain in new namespaces. The child does nothing until release is called.
func (cfg *config) forkJail(root *os.File) (*jail, error) {
	conn, far, err := pipe.ForChild()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	output, sink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	files := []uintptr{far.Fd(), sink.Fd(), sink.Fd()}
	if cfg.Init || cfg.Channel {
		l, err := cfg.listen(ChannelSocket)
		if err != nil {
			return nil, err
		}
		defer l.Close()
		channel, err := l.File()
		if err != nil {
			return nil, err
		}
		defer channel.Close()
		files = append(files, channel.Fd())
	}
	if cfg.Init {
		files = append(files, root.Fd())
	}
	sys := &syscall.SysProcAttr{
		Setsid:      true,
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: cfg.User, HostID: cfg.Owner.UID, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: cfg.User, HostID: cfg.Owner.GID, Size: 1}},
		// Drop the supplementary groups if the agent is root. The kernel does not let other users drop theirs.
		GidMappingsEnableSetgroups: cfg.Owner.Drawn,
		Credential:                 &syscall.Credential{Uid: uint32(cfg.User), Gid: uint32(cfg.User), NoSetGroups: !cfg.Owner.Drawn},
		AmbientCaps:                []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_SYS_RESOURCE},
	}
	if cfg.Init {
		sys.AmbientCaps = append(append(sys.AmbientCaps, unix.CAP_SYS_PTRACE), cfg.Caps...)
	}
	if cfg.Superuser {
		spare := syscall.SysProcIDMap{HostID: cfg.Owner.Spare, Size: 1}
		sys.UidMappings, sys.GidMappings = append(sys.UidMappings, spare), append(sys.GidMappings, spare)
		sys.AmbientCaps = append(sys.AmbientCaps, RootCaps...)
	}
	if cfg.Containers {
		sys.UidMappings[0].Size, sys.GidMappings[0].Size = containerIDs, containerIDs
	}
	if !cfg.Tap {
		sys.Cloneflags |= unix.CLONE_NEWNET
	}
	pid, err := cfg.forkIntoCgroups("./"+stagedGuest, []string{"holdco-guest", JailCommand}, &syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: sys})
	if err != nil {
		return nil, err
	}
	j := &jail{pid: pid, conn: conn, logged: make(chan struct{})}
	go func() {
		keepLog(filepath.Join(cfg.Dir, logFile), output)
		close(j.logged)
	}()
	return j, nil
}

// release sends the jail its config, and waits for the exec. The jail writes an error, or the exec closes the connection.
func (j *jail) release(cfg *config) error {
	defer j.conn.Close()
	if err := json.NewEncoder(j.conn).Encode(cfg); err != nil {
		return j.wait()
	}
	if complaint, _ := io.ReadAll(io.LimitReader(j.conn, shownBytes)); len(complaint) > 0 {
		return errors.New(string(complaint))
	}
	return nil
}

// wait returns how the program ended, once all its output is in the log.
func (j *jail) wait() error {
	var how unix.WaitStatus
	for {
		if _, err := unix.Wait4(j.pid, &how, 0, nil); err == nil {
			break
		} else if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("wait4", err)
		}
	}
	<-j.logged
	j.exited = !how.Signaled()
	switch {
	case !how.Signaled():
		return fmt.Errorf("its first process ended with exit status %d", how.ExitStatus())
	case how.Signal() == unix.SIGKILL:
		return errors.New("its first process was killed, as happens when a sandbox or its host is out of memory")
	}
	return fmt.Errorf("its first process ended with signal: %s", how.Signal())
}

// forkIntoCgroups starts the jail's process in its cgroups. It avoids moving the process there afterwards, which is slow because it
// takes a global kernel lock. Under cgroup version 2, the process is cloned straight into its cgroup. Under version 1, it inherits the
// cgroups' "tasks" files and adds its own thread to them, which is fast.
func (cfg *config) forkIntoCgroups(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	for len(attr.Files) < tasksFD {
		attr.Files = append(attr.Files, ^uintptr(0)) // This leaves the descriptor closed in the child.
	}
	var unified *os.File
	for _, dir := range cfg.Joined {
		f, err := os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
		if err == nil {
			attr.Files = append(attr.Files, f.Fd())
			cfg.TaskLists++
		} else if errors.Is(err, fs.ErrNotExist) && unified == nil {
			f, err = os.Open(dir)
			unified = f
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", cannotJoin, err)
		}
		defer f.Close()
	}
	if unified != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(unified.Fd())
		if pid, err := syscall.ForkExec(program, args, attr); err == nil {
			return pid, nil
		}
		// Cloning into a cgroup needs clone3, which a seccomp filter around the agent may refuse.
		attr.Sys.UseCgroupFD = false
	}
	if pid, err = syscall.ForkExec(program, args, attr); err != nil {
		return 0, fmt.Errorf("%s: %w", cannotUnshare, err)
	}
	if unified != nil {
		if err := writeControl(unified.Name(), "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return 0, fmt.Errorf("%s: %w", cannotJoin, err)
		}
	}
	return pid, nil
}

const cannotJoin = "putting the sandbox under its limits"

const (
	// logHalf is the size of each of the log's two files.
	logHalf = 64 << 10
	// logPause is a wait after each log file fills, so that a flood of output costs the host little and slows only the program.
	logPause = 50 * time.Millisecond
)

// keepLog writes the program's output to a rotating log. It keeps reading if the disk is full, so
// that the program can still run.
func keepLog(path string, from io.Reader) {
	for {
		f, _ := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) // On failure f is nil, and its methods return errors.
		n, _ := io.CopyN(bestEffort{f}, from, logHalf)
		f.Close()
		if n < logHalf {
			return
		}
		_ = os.Rename(path, path+".old")
		time.Sleep(logPause)
	}
}

type bestEffort struct{ file *os.File }

func (w bestEffort) Write(p []byte) (int, error) {
	_, _ = w.file.Write(p)
	return len(p), nil
}
