package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
)

// The exit statuses that shells give for a program that never ran.
const (
	statusCannotStart = 126
	statusNotFound    = 127
)

// Run implements channel.Guest.
func (in *Init) Run(ctx context.Context, cmd channel.Command) (int, error) {
	if err := checkEnv(cmd.Env); err != nil {
		return 0, err
	}
	as := worker
	if cmd.Root {
		if in.config.NoRoot != nil {
			return 0, in.config.NoRoot
		}
		as = root
	}
	dir := within(channel.Workspace, cmd.Dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return refuse(cmd, statusCannotStart, fmt.Sprintf("%q is not a folder to start in", dir))
	}
	env := in.environment(as, dir, cmd.Env)
	path := findProgram(cmd.Args[0], dir, env)
	if path == "" {
		return refuse(cmd, statusNotFound, "no such program in the sandbox's PATH")
	}
	switch denial, err := in.askGate(ctx, cmd, as, dir, path); {
	case err != nil:
		return explainStart(cmd, err)
	case denial != "":
		return refuse(cmd, statusCannotStart, denial)
	}
	sys := in.processAttributes(as)
	streams, err := openStdio(cmd, as, sys)
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Dir: dir, Env: env, Files: streams.childFDs(), Sys: sys}
	pid, exited, err := in.start(cmd, path, attr)
	if err != nil {
		streams.close()
		return explainStart(cmd, err)
	}
	defer context.AfterFunc(ctx, func() { in.children.killGroup(pid) })()
	finish := streams.relay(cmd)
	status := <-exited
	finish()
	return status, nil
}

// start forks a command, in its enclosure if it has one. It returns the id of a process whose group can be killed to end the command.
func (in *Init) start(cmd channel.Command, path string, attr *syscall.ProcAttr) (pid int, exited <-chan int, err error) {
	if cmd.Enclosure == nil {
		return in.children.start(in.children.starter, path, cmd.Args, attr, isHelper(cmd, path))
	}
	if pid, exited, err = in.startEnclosed(cmd, path, attr); err != nil {
		err = errors.New("making its enclosure: " + err.Error()) // If this were wrapped, explainStart would blame the program.
	}
	return pid, exited, err
}

func isHelper(cmd channel.Command, path string) bool {
	return cmd.Helper && path == channel.GuestBinary
}

// processAttributes gives a command its own session, and its user, capabilities and cgroup.
func (in *Init) processAttributes(as account) *syscall.SysProcAttr {
	sys := &syscall.SysProcAttr{Setsid: true}
	if as.id != os.Getuid() {
		sys.Credential = &syscall.Credential{Uid: uint32(as.id), Gid: uint32(as.id)}
	}
	in.mu.Lock()
	sys.AmbientCaps = in.capabilities
	in.mu.Unlock()
	if as == root {
		sys.AmbientCaps = slices.Concat(sys.AmbientCaps, in.config.RootCaps)
	}
	if in.config.Cgroup != nil {
		sys.UseCgroupFD, sys.CgroupFD = true, int(in.config.Cgroup.Fd())
	}
	return sys
}

// explainStart turns the error of a failed exec into a shell's exit status, and a message that names the fix.
func explainStart(cmd channel.Command, err error) (int, error) {
	switch {
	case errors.Is(err, syscall.ENOENT):
		return refuse(cmd, statusNotFound, "no such program, or no such interpreter for it")
	case errors.Is(err, syscall.EACCES):
		return refuse(cmd, statusCannotStart, "permission denied; a program must be marked executable, and "+
			"one that was written in the sandbox needs `permit: [workspace-exec]` in the profile")
	case errors.Is(err, syscall.EAGAIN):
		return refuse(cmd, statusCannotStart, "the sandbox has all the processes that it may; end some, or raise pids in the profile")
	}
	return refuse(cmd, statusCannotStart, err.Error())
}

// refuse ends a command that never started, with a message on its standard error.
func refuse(cmd channel.Command, status int, why string) (int, error) {
	_, err := io.WriteString(cmd.Stderr, fmt.Sprintf("holdco: %.200q: %s\n", cmd.Args[0], why))
	return status, err
}

// stdio is a command's standard input, output and error: either pipes or a terminal.
type stdio interface {
	childFDs() []uintptr
	close()
	relay(channel.Command) (finish func())
}

// openStdio makes a command's pipes or terminal. For a terminal, it sets sys to make that the controlling terminal.
func openStdio(cmd channel.Command, as account, sys *syscall.SysProcAttr) (stdio, error) {
	if cmd.Terminal == nil {
		s, err := newPipes(as.id)
		if err != nil {
			return nil, fmt.Errorf("making the command's pipes: %w", err)
		}
		return s, nil
	}
	t, err := openTerminal(as.id, cmd.Terminal.Size)
	if errors.Is(err, unix.ENOSPC) {
		return nil, errors.New("the sandbox has all the terminals that it may; close one")
	} else if err != nil {
		return nil, fmt.Errorf("making the command's terminal: %w", err)
	}
	sys.Setctty = true
	return t, nil
}
