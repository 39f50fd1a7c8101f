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
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/channel"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
)

// execFlags holds the flags that `sandbox exec`, `sandbox shell` and `sandbox cp` share.
type execFlags struct {
	root      bool
	reconnect duration
}

func addExecFlags(cmd *cobra.Command) *execFlags {
	f := &execFlags{reconnect: duration(time.Minute)}
	cmd.Flags().BoolVar(&f.root, "root", false, "act as the sandbox's root, which its profile must permit")
	cmd.Flags().Var(&f.reconnect, "reconnect", "how long to outlast the loss of an agent, a server or this client, up to 1h")
	return f
}

func (f *execFlags) attach(sandbox string, args []string) (*api.ExecAttach, error) {
	if time.Duration(f.reconnect) > api.MaxReconnect {
		return nil, usageerror.Errorf("--reconnect is %s; give 1h or less", &f.reconnect)
	}
	interrupt.ExpectCleanup() // After Ctrl-C, this process must still tell the sandbox to stop the command.
	return &api.ExecAttach{Sandbox: sandbox, Id: api.NewExecID(), Args: args, Root: f.root, Reconnect: durationpb.New(time.Duration(f.reconnect))}, nil
}

func execCommand() *cobra.Command {
	var timeout duration
	cmd := &cobra.Command{
		Use:   "exec NAME -- CMD...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox whose profile permits operator-shell.

It outlives a restart of the host's agent and the loss of a server, with no byte
of its input or output lost. Ctrl-C kills it.

The exit status is the command's own, or 124 if it timed out, 125 if Holdco
failed, and 126 if it was denied.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() != 1 {
				return errors.New("give a sandbox's name, then --, then a command")
			}
			return nil
		},
	}
	flags := addExecFlags(cmd)
	cmd.Flags().Var(&timeout, "timeout", "stop the command after this long (default never)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		attach, err := flags.attach(args[0], args[1:])
		if err != nil {
			return err
		}
		attach.Timeout = durationpb.New(time.Duration(timeout))
		var exit int
		err = connected(cmd, func(client *api.Client) (err error) {
			exit, err = runInSandbox(cmd, client, attach)
			return err
		})
		return execResult(exit, err)
	}
	return cmd
}

func runInSandbox(cmd *cobra.Command, client *api.Client, attach *api.ExecAttach) (int, error) {
	ctx := cmd.Context()
	if timeout := duration(attach.GetTimeout().AsDuration()); timeout > 0 {
		var cancel context.CancelFunc
		timedOut := exitError{console.ExitTimedOut, fmt.Errorf("the command was still running after %s, and was stopped", &timeout)}
		ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(timeout), timedOut)
		defer cancel()
	}
	// Catch SIGPIPE, as in `holdco sandbox exec ... | head`. If that signal killed this process, the sandbox would take it for a
	// lost connection, and keep the command alive in the hope of a reconnection.
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	defer signal.Stop(broken)
	stdout, flushOut := untrusted(cmd.OutOrStdout())
	stderr, flushErr := untrusted(cmd.ErrOrStderr())
	job := api.Command{Attach: attach, Stdin: cmd.InOrStdin(), Stdout: stdout, Stderr: stderr}
	if isTerminal(cmd.ErrOrStderr()) { // Notes on the connection must not mix with the command's output in a file or pipe.
		job.Away = func(cause error) { note(cmd, "%s", connectionText(cause)) }
	}
	exit, err := api.Run(ctx, client, job)
	if err != nil {
		return 0, err
	}
	return exit, cmp.Or(flushOut(), flushErr())
}

// connectionText tells the user that the sandbox is out of reach, or that it is back if cause is nil.
func connectionText(cause error) string {
	if cause == nil {
		return "holdco: connected again"
	}
	return "holdco: the sandbox is out of reach; trying again, until Ctrl-C"
}

// execResult turns the status or the error of a command in a sandbox into an error with this program's exit status.
func execResult(exit int, err error) error {
	switch {
	case err == nil && exit == console.ExitDone:
		return nil
	case err == nil:
		return exitError{status: exit}
	case errors.As(err, new(exitError)):
		return err
	case errors.Is(err, syscall.EPIPE):
		return exitError{status: 128 + int(syscall.SIGPIPE)}
	case status.Code(err) == codes.PermissionDenied:
		return exitError{console.ExitDenied, err}
	}
	return exitError{console.ExitHoldcoFailed, err}
}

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
