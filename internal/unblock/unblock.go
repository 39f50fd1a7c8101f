// Package unblock lets a context cancel a call that waits on a pipe, a FIFO or a terminal. It runs in the holdco command on a
// user's machine. The call itself can't be stopped and its goroutine is abandoned, so this is only for a process that is about to
// exit, or that can afford to leave the call running.
package unblock

import (
	"context"
	"io"
	"os"
)

// Call returns f's results, or ctx's error if ctx ends first.
func Call[T any](ctx context.Context, f func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// Open opens a file that may be a FIFO. Both the wait for a writer and later reads end when ctx does.
func Open(ctx context.Context, path string) (io.ReadCloser, error) {
	f, err := Call(ctx, func() (*os.File, error) { return os.Open(path) })
	if err != nil {
		return nil, err
	}
	return file{ctx, f, context.AfterFunc(ctx, func() { f.Close() })}, nil
}

type file struct {
	ctx  context.Context
	file *os.File
	stop func() bool
}

func (f file) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	if err != nil && f.ctx.Err() != nil {
		err = f.ctx.Err()
	}
	return n, err
}

func (f file) Close() error {
	f.stop()
	return f.file.Close()
}
