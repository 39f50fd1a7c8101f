package main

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

	"holdco/internal/unblock"
)

// This file sees to it that a signal ends any command, and that one with something to clean up does that first.

// signalGrace is how long a command has to notice a signal, and how long a write may then wait for its reader.
const signalGrace = time.Second

// hasCleanUp is set by a command before it makes anything that it must undo, such as a sandbox or a draft of a file.
// From then on it must end with its context, since nothing else but a second signal will end it.
var hasCleanUp atomic.Bool

// untilSignal returns a context that ends when the user or the system asks the process to stop.
func untilSignal() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A later signal kills. Not one that follows at once: make and timeout pass on what the
	// process group got already, and that must not cut the cleanup short.
	context.AfterFunc(ctx, func() { time.AfterFunc(3*time.Second, stop) })
	return ctx
}

// exitIfStuck ends a command that is too busy to notice the end of ctx, or that waits on a FIFO.
func exitIfStuck(ctx context.Context, stderr io.Writer) {
	<-ctx.Done()
	time.Sleep(signalGrace)
	if !hasCleanUp.Load() {
		fmt.Fprintln(stderr, "holdco: interrupted")
		os.Exit(exitFailed)
	}
}

// stream is standard output or error. After a signal, it gives up on a reader that has stopped reading.
type stream struct {
	file   *os.File
	ctx    context.Context
	gaveUp atomic.Bool
}

// newStream returns a regular file as it is, since a write to one waits for nobody.
func newStream(ctx context.Context, file *os.File) io.Writer {
	if info, err := file.Stat(); err != nil || info.Mode().IsRegular() {
		return file
	}
	return &stream{file: file, ctx: ctx}
}

func (s *stream) Fd() uintptr { return s.file.Fd() }

func (s *stream) Write(p []byte) (int, error) {
	if s.gaveUp.Load() {
		return 0, context.Canceled
	}
	patience, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	defer context.AfterFunc(s.ctx, func() { time.AfterFunc(signalGrace, giveUp) })()
	p = bytes.Clone(p) // A write that is left behind goes on reading it.
	n, err := unblock.Call(patience, func() (int, error) { return s.file.Write(p) })
	if patience.Err() != nil {
		s.gaveUp.Store(true)
	}
	return n, err
}
