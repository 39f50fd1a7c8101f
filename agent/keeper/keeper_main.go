package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"holdco/internal/pipe"
	"holdco/netguard/capture"
)

// freeMemoryDelay is when a keeper returns the memory of its start to the system. Any sooner would slow the jail's start.
const freeMemoryDelay = 2 * time.Second

// Main is the keeper's process. It exits when the jailed program does, and writes the cause to standard error.
func Main([]string) int {
	var cfg config
	// Refuse to run outside the namespaces that Start makes, where the keeper's mounts would change the host's.
	if os.Getpid() != 1 || json.NewDecoder(os.Stdin).Decode(&cfg) != nil {
		fmt.Fprintln(os.Stderr, "the keeper got no orders; only Holdco's agent can start one")
		return 2
	}
	untied := make(chan struct{})
	if cfg.Tied {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // However the read ends, the agent has gone.
			close(untied)
		}()
	}
	j, err := cfg.buildSandbox()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	_, _ = os.Stdin.Write([]byte{1}) // If the agent has gone, the next one adopts this sandbox.
	time.AfterFunc(freeMemoryDelay, debug.FreeOSMemory)
	if (cfg.Init || cfg.Nice) && (!slices.Contains(cfg.Enforced, "cpus") || !slices.Contains(cfg.Enforced, "memory")) {
		go cfg.watchHogs()
	}
	ended := make(chan error, 1)
	go func() { ended <- j.wait() }()
	select {
	case err = <-ended:
		if kills, _ := cgroupMemoryKills(cfg.Cgroups); j.exited || kills > 0 {
			_ = os.WriteFile(filepath.Join(cfg.Dir, insideFile), nil, 0o600) // If this fails, the agent treats the cause as unknown.
		}
	case <-untied:
		_ = unix.Kill(j.pid, unix.SIGKILL) // It may have just ended, but nothing here can reuse its pid.
		<-ended
		err = errors.Join(unix.Unmount(filepath.Join(cfg.Dir, stageDir), unix.MNT_DETACH),
			removeCgroups(context.Background(), cfg.Cgroups), removeAll(cfg.Dir))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// buildSandbox builds the jail and starts its program. It undoes nothing on failure, since the kernel cleans up when the
// keeper exits.
func (cfg *config) buildSandbox() (*jail, error) {
	// Keep any descriptor that the agent leaked to the keeper out of the jail.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("close_range", err)
	}
	unix.Umask(0o022)
	root, err := cfg.makeStage()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	j, err := cfg.forkJail(root)
	if err != nil {
		return nil, err
	}
	// The jail's Go runtime starts in parallel with this. The jail copies the mounts only once it is released.
	if err := cfg.populateRoot(); err != nil {
		return nil, err
	}
	var sockets *capture.Sockets
	if cfg.Tap {
		sockets, err = capture.Tap(cfg.Owner.UID, cfg.Owner.GID)
	} else {
		sockets, err = capture.Veth(j.pid)
	}
	if err != nil {
		return nil, err
	}
	if err := j.release(cfg); err != nil {
		return nil, err
	}
	if err := cfg.serve(pauseSocket, cfg.pauseHandler()); err != nil {
		return nil, err
	}
	return j, cfg.serve(socketsSocket, func(conn *net.UnixConn) {
		rights := unix.UnixRights(descriptor(sockets.TCP), descriptor(sockets.DNS), descriptor(sockets.Rejects))
		_, _, _ = conn.WriteMsgUnix([]byte{stateVersion}, rights, nil) // If this fails, the agent sees the connection close.
	})
}

// descriptor returns a socket's number. That is safe only because the socket is never closed.
func descriptor(c syscall.Conn) int {
	number := -1
	_ = pipe.Control(c, func(fd int) error { number = fd; return nil })
	return number
}

// serve answers the connections to a socket below Dir, one at a time and in the order of their arrival. Only the agent's user
// can reach the socket's folder.
func (cfg *config) serve(name string, answer func(*net.UnixConn)) error {
	l, err := cfg.listen(name)
	if err != nil {
		return err
	}
	go func() {
		for {
			conn, err := l.AcceptUnix()
			if err != nil {
				time.Sleep(100 * time.Millisecond) // The host is short of memory or descriptors.
				continue
			}
			answer(conn)
			conn.Close()
		}
	}()
	return nil
}

// listen listens on a socket below Dir. It binds through /proc/self/fd, because a socket's path must be short.
func (cfg *config) listen(name string) (*net.UnixListener, error) {
	dir, err := os.Open(filepath.Join(cfg.Dir, filepath.Dir(name)))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(fdPath(int(dir.Fd())), filepath.Base(name))})
	if err != nil {
		return nil, fmt.Errorf("making a socket in %s: %w", dir.Name(), err)
	}
	l.SetUnlinkOnClose(false)
	return l, nil
}

// The protocol of pauseSocket: the agent sends askPause or askResume, and the keeper answers with done or with an error's text.
const (
	askPause  = 'P'
	askResume = 'R'
	done      = "done"
)

// pauseTimeout bounds the wait for processes that are in a system call. Such a process stops before it runs any more of its
// own code.
const pauseTimeout = 2 * time.Second

// pauseHandler returns the function that answers one request on pauseSocket.
func (cfg *config) pauseHandler() func(*net.UnixConn) {
	paused := false
	return func(conn *net.UnixConn) {
		what := make([]byte, 1)
		_ = conn.SetDeadline(time.Now().Add(time.Minute)) // never fails on an open socket
		_, err := conn.Read(what)
		if pause := what[0] == askPause; err == nil && (paused || pause) {
			if err = cfg.freeze(pause); err == nil {
				paused = pause
			}
		}
		answer := done
		if err != nil {
			answer = err.Error()
		}
		_, _ = io.WriteString(conn, answer) // If this fails, the agent sees the connection close.
	}
}

// freeze pauses or resumes the sandbox. It prefers the version 2 cgroup freezer, which no process can see or undo, and falls back
// to signals. It avoids the version 1 freezer, whose processes can't be killed, so a paused sandbox would outlast its keeper.
func (cfg *config) freeze(on bool) error {
	var err error
	settled := allStopped
	switch {
	case cfg.Freezer != "":
		err = writeControl(cfg.Freezer, "cgroup.freeze", map[bool]string{false: "0", true: "1"}[on])
		settled = func() bool {
			events, _ := os.ReadFile(filepath.Join(cfg.Freezer, "cgroup.events")) // If this fails, pauseTimeout ends the wait.
			return bytes.Contains(events, []byte("frozen 1"))
		}
	// For process 1 of a PID namespace, the pid -1 means every other process in the namespace.
	case on:
		err = unix.Kill(-1, unix.SIGSTOP)
	default:
		err = unix.Kill(-1, unix.SIGCONT)
	}
	for began := time.Now(); on && err == nil && !settled() && time.Since(began) < pauseTimeout; {
		time.Sleep(2 * time.Millisecond)
	}
	return err
}

// allStopped reports whether no thread of the sandbox is running or sleeping.
func allStopped() bool {
	proc := os.DirFS("/proc")
	for _, pid := range numbered(proc, ".") {
		for _, thread := range numbered(proc, pid+"/task") {
			if state := field(statOf(proc, pid+"/task/"+thread), statState); state == "R" || state == "S" {
				return false
			}
		}
	}
	return true
}
