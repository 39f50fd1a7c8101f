package harness

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
)

// fatalSignals are those on which Go would exit as it does for a bug of ours. A real fault is still a panic.
var fatalSignals = []os.Signal{syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL, syscall.SIGTRAP, syscall.SIGSYS}

// errSignalled is part of the failure of a program that a signal ended.
var errSignalled = errors.New("signal")

// causedByWorker reports whether a turn's failure is one that the model's commands bring about: a signal, a sandbox with
// no disk or no process left, or damage to the harness's files.
func (w Worker) causedByWorker(ctx context.Context, failure error) bool {
	causes := []error{errSignalled, syscall.ENOSPC, syscall.EAGAIN, syscall.EACCES, syscall.EISDIR, syscall.ENOTDIR, syscall.EEXIST, syscall.ELOOP}
	crashed, isCrash := errors.AsType[crash](failure)
	// An agent program's words are all that it gives of a failed write.
	if !w.hasRoom(1) && (isCrash || strings.Contains(strings.ToLower(failure.Error()), syscall.ENOSPC.Error())) {
		return true
	}
	if isCrash {
		failure = crashed.error
	}
	return ctx.Err() != nil || slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(failure, cause) })
}
