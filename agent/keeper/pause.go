package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper reads one of these on pauseSocket, and answers with done or with its complaint.
const (
	askPause  = 'P'
	askResume = 'R'
	done      = "done"
)

// pauseTimeout bounds the wait for processes that are in the kernel. They stop before they leave it.
const pauseTimeout = 2 * time.Second

// Pause stops every process of the sandbox until Resume, which any holder may call. It may be repeated.
func (h *Handle) Pause(ctx context.Context) error {
	if err := h.ask(ctx, askPause); err != nil {
		return fmt.Errorf("pausing the sandbox: %w", err)
	}
	return nil
}

// Resume does nothing to a sandbox that is not paused.
func (h *Handle) Resume(ctx context.Context) error {
	if err := h.ask(ctx, askResume); err != nil {
		return fmt.Errorf("resuming the sandbox: %w", err)
	}
	return nil
}

func (h *Handle) ask(ctx context.Context, what byte) error {
	conn, err := h.Dial(ctx, pauseSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write([]byte{what}); err != nil {
		return errors.Join(ctx.Err(), err)
	}
	answer, err := io.ReadAll(io.LimitReader(conn, shownBytes))
	if string(answer) != done {
		return errors.Join(ctx.Err(), err, fmt.Errorf("its keeper says %q", answer))
	}
	return nil
}

// servePauses takes one request at a time, so they apply in the order of their arrival.
func (cfg *config) servePauses(l net.Listener) {
	paused := false
	for {
		conn, err := l.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // the host is short of something
			continue
		}
		what := make([]byte, 1)
		_ = conn.SetDeadline(time.Now().Add(time.Minute)) // never fails on an open socket
		if _, err = conn.Read(what); err == nil && (paused || what[0] == askPause) {
			if err = cfg.freeze(what[0] == askPause); err == nil {
				paused = what[0] == askPause
			}
		}
		// The asker finds out if these fail.
		if err != nil {
			_, _ = io.WriteString(conn, err.Error())
		} else {
			_, _ = io.WriteString(conn, done)
		}
		conn.Close()
	}
}

// freeze prefers the freezer of cgroup version 2, which no process can see or undo. That of version 1 is
// not used: what it holds can't be killed, so a paused sandbox would outlast its keeper.
func (cfg *config) freeze(on bool) error {
	var err error
	settled := allStopped
	switch {
	case cfg.Freezer != "":
		err = writeControl(cfg.Freezer, "cgroup.freeze", map[bool]string{false: "0", true: "1"}[on])
		settled = func() bool {
			events, _ := os.ReadFile(filepath.Join(cfg.Freezer, "cgroup.events")) // the wait is bounded
			return bytes.Contains(events, []byte("frozen 1"))
		}
	// From process 1 of a PID namespace, -1 is all the others in it.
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

// allStopped reads the keeper's own /proc, which lists only it and its sandbox.
func allStopped() bool {
	threads, _ := filepath.Glob("/proc/[0-9]*/task/*/stat") // the pattern is well formed
	return !slices.ContainsFunc(threads, func(path string) bool {
		if own, _ := filepath.Match("/proc/1/*/*/*", path); own {
			return false
		}
		stat, _ := os.ReadFile(path) // the thread may have ended
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		return bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" S"))
	})
}
