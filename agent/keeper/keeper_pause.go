package keeper

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// The protocol of pauseSocket: the agent sends askPause or askResume, and the keeper answers with done or with an error's text.
const (
	askPause  = 'P'
	askResume = 'R'
	done      = "done"
)

// pauseTimeout bounds the wait for processes to stop. A process that is still in a system call by then will stop before it runs
// any more of its own code.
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

// freeze pauses or resumes the sandbox. It prefers the version 2 cgroup freezer, which no process can see or undo, and falls back to
// signals. It never uses the version 1 freezer: processes that it has frozen can't be killed, even by their keeper's exit.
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
