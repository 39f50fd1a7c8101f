package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"holdco/internal/channel"
)

// The statuses that shells give for a program that never ran.
const (
	statusCannotStart = 126
	statusNotFound    = 127
)

// Run implements channel.Guest.
func (in *Init) Run(ctx context.Context, cmd channel.Command) (int, error) {
	if err := checkEnv(cmd.Env); err != nil {
		return 0, err
	}
	dir := within(channel.Workspace, cmd.Dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return refuse(cmd, statusCannotStart, fmt.Sprintf("%q is not a folder to start in", dir))
	}
	env := in.environment(dir, cmd.Env)
	path := findProgram(cmd.Args[0], dir, env)
	if path == "" {
		return refuse(cmd, statusNotFound, "no such program in the sandbox's PATH")
	}
	streams, err := newStreams(in.config.User)
	if err != nil {
		return 0, fmt.Errorf("making the command's pipes: %w", err)
	}
	attr := &syscall.ProcAttr{Dir: dir, Env: env, Files: streams.childFDs(), Sys: &syscall.SysProcAttr{Setsid: true}}
	if user := in.config.User; user != os.Getuid() {
		attr.Sys.Credential = &syscall.Credential{Uid: uint32(user), Gid: uint32(user)}
	}
	pid, exited, err := in.children.start(path, cmd.Args, attr)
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

func refuse(cmd channel.Command, status int, why string) (int, error) {
	_, err := io.WriteString(cmd.Stderr, fmt.Sprintf("holdco: %.200q: %s\n", cmd.Args[0], why))
	return status, err
}
