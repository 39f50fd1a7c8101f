// Package unblock makes calls that wait on a pipe, a FIFO or a terminal end with a context. The call itself can't be
// stopped, and is left behind, so this is for a process that is about to exit.
package unblock

import (
	"context"
	"io"
	"os"
)

// Call returns what f does, or ctx's error if that comes first.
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

// Open opens a file that may be a FIFO. Neither the wait for a writer nor a read outlasts ctx.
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
