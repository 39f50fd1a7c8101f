package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/internal/channel"
	"holdco/internal/termtext"
)

func shellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell NAME [-- CMD...]",
		Short: "Open a terminal in a sandbox, which is recorded",
		Long: `Open a terminal in a sandbox whose profile permits operator-shell. It runs bash,
or else sh, unless a command is given.

All that it shows goes in the record; see "holdco sandbox recording". It outlives
a restart of the host's agent and the loss of a server. Its exit status is as
that of "holdco sandbox exec".`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash >= 0 || len(args) != 1) {
				return errors.New("give a sandbox's name, and if you want no shell, -- and a command")
			}
			return nil
		},
	}
	flags := addExecFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		attach, err := flags.attach(args[0], args[1:])
		if err != nil {
			return err
		}
		if len(attach.Args) == 0 {
			attach.Args = channel.BestShell
		}
		attach.Term = cmp.Or(os.Getenv("TERM"), "xterm")
		var exit int
		err = connected(cmd, func(client *api.Client) (err error) {
			exit, err = runShell(cmd, client, attach)
			return err
		})
		if err == nil {
			note(cmd, "Recorded as %s; see `holdco sandbox recording export %s %[1]s`.", attach.Id, attach.Sandbox)
		}
		return execResult(exit, err)
	}
	return cmd
}

func runShell(cmd *cobra.Command, client *api.Client, attach *api.ExecAttach) (int, error) {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGPIPE) // runInSandbox says why SIGPIPE is caught.
	defer signal.Stop(signals)
	attach.Terminal = windowSize(cmd)
	resized := make(chan *api.TerminalSize)
	go func() {
		for ctx.Err() == nil {
			select {
			case <-signals:
				select {
				case resized <- windowSize(cmd):
				case <-ctx.Done():
				}
			case <-ctx.Done():
			}
		}
	}()
	screen := termtext.NewScreen(cmd.OutOrStdout())
	job := api.Command{Attach: attach, Stdin: cmd.InOrStdin(), Stdout: screen, Stderr: screen, Resized: resized}
	if file, ok := job.Stdin.(*os.File); ok && isTerminal(file) {
		before, err := term.MakeRaw(int(file.Fd()))
		if err != nil {
			return 0, fmt.Errorf("setting up this terminal: %w", err)
		}
		defer term.Restore(int(file.Fd()), before) //nolint:errcheck // Restore fails only if the terminal has gone.
		keys := &keyboard{from: file}
		job.Stdin, job.Away = keys, func(cause error) {
			keys.disconnected.Store(cause != nil)
			fmt.Fprintf(cmd.ErrOrStderr(), "\r\n%s\r\n", connectionText(cause))
		}
	}
	return api.Run(ctx, client, job)
}

func windowSize(cmd *cobra.Command) *api.TerminalSize {
	for _, stream := range []any{cmd.OutOrStdout(), cmd.InOrStdin()} {
		if file, ok := stream.(descriptor); ok {
			if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
				return &api.TerminalSize{Columns: uint32(columns), Rows: uint32(rows)}
			}
		}
	}
	return &api.TerminalSize{Columns: 80, Rows: 24}
}

// keyboard reads a raw terminal, where Ctrl-C is an ordinary key that goes to the sandbox. While the sandbox is out of reach,
// Ctrl-C ends the shell instead.
type keyboard struct {
	from         io.Reader
	disconnected atomic.Bool
}

func (k *keyboard) Read(p []byte) (int, error) {
	const ctrlC = 3
	n, err := k.from.Read(p)
	if k.disconnected.Load() && bytes.IndexByte(p[:n], ctrlC) >= 0 {
		return 0, exitError{console.ExitHoldcoFailed, errors.New("interrupted")}
	}
	return n, err
}
