// Package interrupt makes sure that a signal ends the holdco process, and that a command with something to clean up does
// so first. It runs in the holdco command, on a user's machine and on nodes.
package interrupt

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"holdco/cmd/holdco/internal/console"
	"holdco/internal/unblock"
)

// grace is how long a command has to notice a signal, and how long a write may wait for its reader after a signal.
const grace = time.Second

var hasCleanup atomic.Bool

// ExpectCleanup gives the command time to clean up after a signal, by stopping ExitIfStuck from ending the process. A command calls
// it before it makes anything that it must undo, such as a sandbox or a temporary file. The command must then return when its
// context ends, or else the user needs a second signal to kill it.
func ExpectCleanup() { hasCleanup.Store(true) }

// Context returns a context that ends when the user or the system asks the process to stop.
func Context() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // SIGHUP is ignored under nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second signal kills the process, but only if it comes 3 seconds after the first or later. Under make(1) or timeout(1), one
	// Ctrl-C arrives twice, because they forward it, and that duplicate must not cut the cleanup short.
	context.AfterFunc(ctx, func() { time.AfterFunc(3*time.Second, stop) })
	return ctx
}

// ExitIfStuck exits the process shortly after ctx ends, in case the command is too busy to notice or is blocked on a FIFO.
// It does not exit if the command has called ExpectCleanup.
func ExitIfStuck(ctx context.Context, stderr io.Writer) {
	<-ctx.Done()
	time.Sleep(grace)
	if !hasCleanup.Load() {
		fmt.Fprintln(stderr, "holdco: interrupted")
		os.Exit(console.ExitFailed)
	}
}

// Writer wraps standard output or error so that a full pipe can't keep the process alive after a signal: once ctx has ended, a
// write that stays blocked fails. A regular file is returned unwrapped, since a write to it never waits for a reader.
func Writer(ctx context.Context, file *os.File) io.Writer {
	if info, err := file.Stat(); err != nil || info.Mode().IsRegular() {
		return file
	}
	return &writer{file: file, ctx: ctx}
}

type writer struct {
	file   *os.File
	ctx    context.Context
	gaveUp atomic.Bool
}

func (w *writer) Fd() uintptr { return w.file.Fd() }

func (w *writer) Write(p []byte) (int, error) {
	if w.gaveUp.Load() {
		return 0, context.Canceled
	}
	writeCtx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	defer context.AfterFunc(w.ctx, func() { time.AfterFunc(grace, giveUp) })()
	p = bytes.Clone(p) // An abandoned write keeps reading p after this method has returned.
	n, err := unblock.Call(writeCtx, func() (int, error) { return w.file.Write(p) })
	if writeCtx.Err() != nil {
		w.gaveUp.Store(true)
	}
	return n, err
}
