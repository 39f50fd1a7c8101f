package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/hook"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/policy/profilefile"
)

const (
	// hookBlocks is the only exit status that makes Claude Code refuse a tool call. Any other failure lets the call through.
	hookBlocks = 2
	// hookTimeout is well below the time after which Claude Code gives up on a hook and runs the tool call.
	hookTimeout = 20 * time.Second
)

func hookCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hook [FILE]",
		Short: "Hold Claude Code's shell to a profile's exec rules, as a PreToolUse hook",
		Long: `Read a PreToolUse call of Claude Code from standard input, and hold its shell
line to the exec rules of FILE, or of ` + profilefile.Guard + `. It needs no cluster.

The exit status is 0 to let the call through, and 2 to stop it. Every failure
stops it: a bad profile, bad input, or a line that can't be worked out.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), hookTimeout, fmt.Errorf("the call could not be checked within %s", hookTimeout))
			defer cancel()
			interrupt.ExpectCleanup() // After a signal too, the exit status must be hookBlocks.
			verdict := make(chan error, 1)
			go func() { verdict <- hook.Check(cmd.InOrStdin(), append(args, profilefile.Guard)[0]) }()
			select {
			case err := <-verdict:
				if err != nil {
					return exitError{hookBlocks, err}
				}
				return nil
			case <-ctx.Done():
				return exitError{hookBlocks, context.Cause(ctx)}
			}
		},
	}
}

func guardCommand() *cobra.Command {
	return command("guard", "Print "+profilefile.Guard+", the profile against destructive commands",
		func(cmd *cobra.Command, _ []string) error {
			return show(cmd, map[string]string{"name": profilefile.Guard, "file": profilefile.GuardText}, func(w io.Writer) { fmt.Fprint(w, profilefile.GuardText) })
		})
}
