package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// interruptible leaves read behind when ctx ends. Ctrl-C only ends the context, so a plain read would sit through it.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// readInput returns standard input, up to limit bytes.
func readInput(cmd *cobra.Command, limit int64) ([]byte, error) {
	return interruptible(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(cmd.InOrStdin(), limit)) })
}

// readHidden is readInput, except that on a terminal it asks for one line, and does not show it.
func readHidden(cmd *cobra.Command, prompt string, limit int64) ([]byte, error) {
	file, ok := cmd.InOrStdin().(*os.File)
	if !ok || !isTerminal(file) {
		return readInput(cmd, limit)
	}
	fd := int(file.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	defer term.Restore(fd, state) //nolint:errcheck // for Ctrl-C, after which there is nothing else to try
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	defer fmt.Fprintln(cmd.ErrOrStderr())
	return interruptible(cmd.Context(), func() ([]byte, error) { return term.ReadPassword(fd) })
}
