package harness

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
)

// fatalSignals make a Go program exit as if it had a bug. Serve catches them, so that a worker who sends one is not mistaken for a
// bug in the harness. A real fault still panics.
var fatalSignals = []os.Signal{syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS}

// errSignalled is wrapped in the error of a program that was ended by a signal.
var errSignalled = errors.New("signal")

// causedByWorker reports whether a turn failed in a way that the model's own commands can cause: by a signal, by using up the
// sandbox's disk or processes, or by damaging the harness's files.
func (w Worker) causedByWorker(ctx context.Context, failure error) bool {
	causes := []error{errSignalled, syscall.ENOSPC, syscall.EAGAIN, syscall.EACCES, syscall.EISDIR, syscall.ENOTDIR, syscall.EEXIST, syscall.ELOOP}
	crashed, isCrash := errors.AsType[crash](failure)
	// An external program reports a failed write only as text, or by crashing.
	if !w.hasRoom(1) && (isCrash || strings.Contains(strings.ToLower(failure.Error()), syscall.ENOSPC.Error())) {
		return true
	}
	if isCrash {
		failure = crashed.error
	}
	return ctx.Err() != nil || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(failure, cause) })
}
