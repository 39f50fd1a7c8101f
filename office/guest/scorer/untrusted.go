package scorer

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

// This file is the `untrusted` command. It runs beside the scorer's program, and stands in for a command that the server, in
// server.go, starts inside the enclosure.

// serverAddress is an abstract socket, which has no file that the workers' code could replace.
var serverAddress = &net.UnixAddr{Net: "unix", Name: "@holdco-untrusted"}

// A connection to the server starts with one byte that carries the descriptors of streams.passed. All else is in gob. The client
// sends a request, and then the number of each signal that it gets. The server sends the command's wait status.
type request struct {
	Args, Env []string
	Dir       string
	Umask     int
}

// The exit statuses of a command that did not run, as env(1) gives them.
const (
	statusBroken      = 125
	statusCannotStart = 126
	statusNotFound    = 127
)

// hostTimeout is how long the host may take to answer.
const hostTimeout = 5 * time.Minute

// UntrustedMain implements guestcmd.Untrusted. If it can't do its job, it has the host make the try an error. Otherwise the program would
// take the failure for that of the workers' code, and might give a score.
func UntrustedMain(args []string) int {
	status, err := runUntrusted(args)
	if err != nil {
		fmt.Fprintln(os.Stderr, "untrusted:", err)
		if tellHost("untrusted: "+strings.ReplaceAll(err.Error(), "\n", " ")) != nil {
			_ = unix.Kill(0, unix.SIGKILL) // The program must not go on to give a score.
		}
		return statusBroken
	}
	if status.Signaled() {
		dieBy(status.Signal())
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func runUntrusted(args []string) (status syscall.WaitStatus, err error) {
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) == 0 {
		return 0, errors.New("no command was given; write `untrusted COMMAND [ARGS]`")
	}
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGABRT} {
		signal.Notify(signals, s)
	}
	dir, err := startingFolder()
	if err != nil {
		return 0, err
	}
	conn, err := dialServer()
	if err != nil {
		return 0, fmt.Errorf("the workers' code can't be kept apart in this sandbox: %w", err)
	}
	defer conn.Close()
	streams, err := openStreams()
	if err != nil {
		return 0, err
	}
	out := gob.NewEncoder(conn)
	if _, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(streams.passed[:]...), nil); err == nil {
		err = out.Encode(request{Args: args, Env: publicEnv(os.Environ(), dir), Dir: dir, Umask: unix.Umask(0o022)})
	}
	if err != nil {
		return 0, fmt.Errorf("the command could not be passed on: %w", err)
	}
	finish := streams.relay()
	go func() {
		for s := range signals {
			_ = out.Encode(s.(syscall.Signal)) // If the server has gone, reading the status fails too.
		}
	}()
	if err := gob.NewDecoder(conn).Decode(&status); err != nil {
		return 0, errors.New("the process that watches the workers' code was killed, perhaps by that code, so its result is unknown")
	}
	return status, errors.Join(finish(), disarmLinks())
}

// startingFolder returns the caller's working folder if the workers' code can see it, and $REPO in place of the scorer's folder.
func startingFolder() (string, error) {
	dir, err := unix.Getwd()
	switch {
	case err != nil:
		return "", fmt.Errorf("finding the working folder: %w", err)
	case strings.HasPrefix(dir, filesPrefix):
		return guestcmd.Repo, nil
	case slices.ContainsFunc(channel.PrivateFolders, func(folder string) bool { return strings.HasPrefix(dir, folder+"/") }):
		return "", fmt.Errorf("the workers' code can't see the working folder %s; use $REPO, or another folder in %s", dir, channel.Workspace)
	}
	return dir, nil
}

// publicEnv returns the caller's environment without the paths of the scorer's own folders.
func publicEnv(env []string, dir string) []string {
	isPrivate := func(text string) bool { return strings.Contains(text, guestcmd.ScorerRoot) }
	public := []string{"HOME=" + channel.Home}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if strings.HasSuffix(name, "PATH") {
			pair = name + "=" + strings.Join(slices.DeleteFunc(filepath.SplitList(value), isPrivate), ":")
		}
		if !isPrivate(pair) {
			public = append(public, pair)
		}
	}
	return append(public, "PWD="+dir) // Of two values for one name, the later is used.
}

// dialServer connects to the server. The first caller has the host start it, so that a program which never runs `untrusted` doesn't
// pay for it.
func dialServer() (*net.UnixConn, error) {
	lock, err := os.Open(binFolder)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, os.NewSyscallError("flock", err)
	}
	if conn, err := net.DialUnix("unix", nil, serverAddress); err == nil {
		return conn, nil
	}
	if err := copyGit(); err != nil {
		return nil, fmt.Errorf("copying $REPO/.git: %w", err)
	}
	if err := tellHost(""); err != nil {
		return nil, err
	}
	return net.DialUnix("unix", nil, serverAddress)
}

// copyGit makes guestcmd.GitCopy, unless that is done. The copy gets its name only once it is whole, as the caller may be killed.
func copyGit() error {
	if _, err := os.Stat(guestcmd.GitCopy); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The program may have removed the original, and the copy needs a place to be mounted.
	if err := os.MkdirAll(gitFolder, 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(guestcmd.ScorerRoot, "git")
	if err != nil {
		return err
	}
	if err := os.CopyFS(partial, os.DirFS(gitFolder)); err != nil {
		return err
	}
	return os.Rename(partial, guestcmd.GitCopy)
}

// tellHost sends the host a line, and waits until the host has acted on it.
func tellHost(line string) error {
	conn, err := net.Dial("unix", channel.HostSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(hostTimeout)) // This can't fail on an open socket.
	if _, err := fmt.Fprintln(conn, line); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

// dieBy ends this process by a signal, so that its parent sees what the command's parent saw. It first restores the signal's default
// action, since Go's own handler would ignore some signals, and print a stack trace for others.
func dieBy(s syscall.Signal) {
	var defaultAction [4]uint64
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(s), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	_ = unix.Kill(os.Getpid(), s)
	time.Sleep(time.Second)
}
