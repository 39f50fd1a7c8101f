package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/unblock"
)

// readInput returns standard input, up to limit bytes.
func readInput(cmd *cobra.Command, limit int64) ([]byte, error) {
	return unblock.Call(cmd.Context(), func() ([]byte, error) { return io.ReadAll(io.LimitReader(cmd.InOrStdin(), limit)) })
}

// readHidden is like readInput, but on a terminal it prompts for one line, and does not echo what is typed.
func readHidden(cmd *cobra.Command, prompt string, limit int64) ([]byte, error) {
	file, ok := cmd.InOrStdin().(*os.File)
	if !ok || !isTerminal(file) {
		return readInput(cmd, limit)
	}
	interrupt.ExpectCleanup()
	fd := int(file.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	defer term.Restore(fd, state) //nolint:errcheck // This turns echo back on after Ctrl-C, and has no fallback.
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	defer fmt.Fprintln(cmd.ErrOrStderr())
	return unblock.Call(cmd.Context(), func() ([]byte, error) { return term.ReadPassword(fd) })
}
