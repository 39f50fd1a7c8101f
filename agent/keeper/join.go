package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// tasksFD is the first of the jail's descriptors for its cgroups of version 1.
const tasksFD = RootFD + 1

// forkIntoCgroups starts the jail, with a way into its cgroups. To move a process takes a lock of the whole kernel, and a
// wait of several ticks for it. So the jail is born in its cgroup of version 2, and gets the task lists of those of
// version 1, to which a thread can add itself at once.
func (cfg *config) forkIntoCgroups(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	for len(attr.Files) < tasksFD {
		attr.Files = append(attr.Files, ^uintptr(0)) // closed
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
		// That takes clone3, which a filter around the agent may refuse.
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

// joinCgroups adds the calling thread, which is the one that outlasts the exec, to the cgroups of version 1.
func (cfg *config) joinCgroups() error {
	for fd := tasksFD; fd < tasksFD+cfg.TaskLists; fd++ {
		_, err := unix.Write(fd, []byte("0"))
		if err := errors.Join(err, unix.Close(fd)); err != nil {
			return err
		}
	}
	return nil
}
