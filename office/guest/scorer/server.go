package scorer

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"holdco/internal/channel"
	"holdco/office/guestcmd"
)

// This file is the server that starts the commands of `untrusted`. It runs inside the enclosure, so it has no more rights than they do.

// ServerMain implements guestcmd.UntrustedServer. It returns only if it fails.
func ServerMain([]string) int {
	fmt.Fprintln(os.Stderr, serve())
	return 1
}

func serve() error {
	// In an enclosure, only the first process comes before this one.
	if _, err := os.Lstat(guestcmd.ScorerRoot); !errors.Is(err, fs.ErrNotExist) || os.Getpid() != 2 {
		return errors.New("the sandbox's init made no enclosure; use holdco and holdco-guest of one release")
	}
	if err := lowerClaims(); err != nil {
		return err
	}
	l, err := net.ListenUnix("unix", serverAddress)
	if err != nil {
		return err
	}
	if _, err := os.Stdout.Write([]byte{0}); err != nil {
		return err
	}
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return err
		}
		go serveCommand(conn)
	}
}

// lowerClaims makes the workers' code the first to go short of memory, CPU and processes, and keeps it from taking over this process.
func lowerClaims() error {
	signal.Notify(make(chan os.Signal, 1)) // Catch every signal. Commands would inherit signals that were ignored.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte(strconv.Itoa(channel.CommandOOMScore)), 0)
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, channel.CommandNice)
	var processes unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &processes) == nil && processes.Cur != unix.RLIM_INFINITY {
		most := processes.Cur - processes.Cur/4
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most})
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// serveCommand runs one command. If it can't tell how the command ended, it sends no status, and the client makes the try an error.
func serveCommand(conn *net.UnixConn) {
	defer conn.Close()
	files := receiveFiles(conn)
	in := gob.NewDecoder(conn)
	var r request
	if len(files) != passedCount || in.Decode(&r) != nil || len(r.Args) == 0 {
		closeAll(files)
		return
	}
	cmd, err := start(r, files)
	status := syscall.WaitStatus(statusCannotStart << 8)
	if err != nil {
		fmt.Fprintf(files[2], "untrusted: %s: %v\n", r.Args[0], err)
	}
	if errors.Is(err, fs.ErrNotExist) {
		status = statusNotFound << 8
	}
	closeAll(files[:3])
	exited, clientGone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(clientGone)
		forwardSignals(in, cmd, exited)
	}()
	if cmd != nil {
		_ = cmd.Wait() // ProcessState has the result.
		status = cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	close(exited)
	_ = gob.NewEncoder(conn).Encode(status) // The client may have been killed.
	<-clientGone
	for _, output := range files[3:] {
		go func() {
			defer output.Close()
			_, _ = io.Copy(io.Discard, output)
		}()
	}
}

// forwardSignals passes the client's signals to the command until the client has gone, and kills the command if that still runs.
// The signals that end a program go to the command's whole group, as they would from a terminal or from timeout(1).
func forwardSignals(in *gob.Decoder, cmd *exec.Cmd, exited <-chan struct{}) {
	for connected := true; connected; {
		var s syscall.Signal
		if connected = in.Decode(&s) == nil; !connected {
			s = unix.SIGKILL
		}
		select {
		case <-exited:
			continue
		default:
		}
		switch {
		case cmd == nil:
		case s == unix.SIGKILL || s == unix.SIGTERM || s == unix.SIGINT || s == unix.SIGQUIT:
			_ = unix.Kill(-cmd.Process.Pid, s) // This fails only if the command has just ended.
		default:
			_ = cmd.Process.Signal(s)
		}
	}
}

// starting guards this process's umask, which each command inherits.
var starting sync.Mutex

func start(r request, files []*os.File) (*exec.Cmd, error) {
	path, err := findProgram(r)
	if err != nil {
		return nil, err
	}
	starting.Lock()
	defer starting.Unlock()
	unix.Umask(r.Umask)
	// Keep a set-user-ID program of the image from giving the command root. The setting belongs to the thread that forks.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, err
	}
	try := func(path string, args []string) (*exec.Cmd, error) {
		cmd := &exec.Cmd{Path: path, Args: args, Env: r.Env, Dir: r.Dir, Stdin: files[0], Stdout: files[1], Stderr: files[2],
			SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
		if err := cmd.Start(); err != nil {
			return nil, errors.Unwrap(err)
		}
		return cmd, nil
	}
	cmd, err := try(path, r.Args)
	if errors.Is(err, unix.ENOEXEC) { // A shell takes a file with no #! line for a shell script.
		return try("/bin/sh", append([]string{"sh", path}, r.Args[1:]...))
	}
	return cmd, err
}

// findProgram searches the request's PATH, as a shell would.
func findProgram(r request) (string, error) {
	if strings.Contains(r.Args[0], "/") {
		return r.Args[0], nil
	}
	folders := channel.Path
	for _, pair := range r.Env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			folders = value
		}
	}
	for _, folder := range filepath.SplitList(folders) {
		path := filepath.Join(folder, r.Args[0])
		if !filepath.IsAbs(path) {
			path = filepath.Join(r.Dir, path)
		}
		if info, err := os.Stat(path); err == nil && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", unix.ENOENT
}

// receiveFiles reads the descriptors with which a connection starts. Go opens them close-on-exec, so no other command inherits them.
func receiveFiles(conn *net.UnixConn) (files []*os.File) {
	control := make([]byte, unix.CmsgSpace(4*passedCount))
	_, size, _, _, _ := conn.ReadMsgUnix(make([]byte, 1), control) //nolint:dogsled // After an error there are no files.
	messages, _ := unix.ParseSocketControlMessage(control[:max(size, 0)])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "stream"))
		}
	}
	return files
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
