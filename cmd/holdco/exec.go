package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
)

// The statuses of a command that never gave its own, as timeout(1) and env(1) have them.
const (
	exitTimedOut     = 124
	exitHoldcoFailed = 125
	exitDenied       = 126
)

func execCommand() *cobra.Command {
	request := &api.ExecInput{}
	var timeout duration
	cmd := &cobra.Command{
		Use:   "exec NAME -- CMD...",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox whose profile permits operator-shell.

The exit status is the command's own, or 124 if it timed out, 125 if Holdco
failed, and 126 if it was denied.`,
		Example: "  holdco sandbox exec scratch -- sh -c 'uname -a'",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() != 1 {
				return errors.New("give a sandbox's name, then --, then a command")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Sandbox, request.Args = args[0], args[1:]
			ctx, cancel := context.WithCancelCause(cmd.Context())
			defer cancel(nil)
			timedOut := fmt.Errorf("the command was still running after %s, and was stopped", &timeout)
			var exit int
			err := connected(cmd, func(client *api.Client) (err error) {
				if timeout > 0 {
					defer time.AfterFunc(time.Duration(timeout), func() { cancel(timedOut) }).Stop()
				}
				exit, err = execIn(ctx, cmd, client, request)
				return err
			})
			switch {
			case err == nil && exit == exitDone:
				return nil
			case err == nil:
				return exitError{status: exit}
			case errors.Is(context.Cause(ctx), timedOut):
				return exitError{exitTimedOut, timedOut}
			case status.Code(err) == codes.PermissionDenied:
				return exitError{exitDenied, err}
			}
			return exitError{exitHoldcoFailed, err}
		},
	}
	cmd.Flags().BoolVar(&request.Root, "root", false, "run as the sandbox's root, which its profile must permit")
	cmd.Flags().Var(&timeout, "timeout", "stop the command after this long (default never)")
	return cmd
}

// execIn returns the command's status. It does not wait for the end of the input.
func execIn(ctx context.Context, cmd *cobra.Command, client *api.Client, request *api.ExecInput) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := client.Exec(ctx)
	if err != nil {
		return 0, err
	}
	// Send's EOF means that Recv has the real error.
	if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	go func() {
		if err := sendInput(stream, cmd.InOrStdin()); err != nil && !errors.Is(err, io.EOF) {
			cancel(fmt.Errorf("sending the command's input: %w", err))
		}
	}()
	stdout, flushOut := untrusted(cmd.OutOrStdout())
	stderr, flushErr := untrusted(cmd.ErrOrStderr())
	var exit *int32
	err = drain(stream.Recv, func(out *api.ExecOutput) error {
		exit = cmp.Or(out.Status, exit)
		_, outErr := stdout.Write(out.Stdout)
		_, errErr := stderr.Write(out.Stderr)
		return cmp.Or(outErr, errErr)
	})
	if status.Code(err) == codes.Canceled {
		err = cmp.Or(context.Cause(ctx), err)
	}
	if err = cmp.Or(err, flushOut(), flushErr()); err != nil {
		return 0, err
	} else if exit == nil {
		return 0, errors.New("the command's output ended without its status; `holdco sandbox show` says if the sandbox still runs")
	}
	return int(*exit), nil
}

// sendInput passes on what it reads at once, since the command may answer before more comes.
func sendInput(stream api.Engine_ExecClient, in io.Reader) error {
	buffer := make([]byte, 32<<10)
	for {
		n, err := in.Read(buffer)
		if n > 0 {
			if err := stream.Send(&api.ExecInput{Stdin: slices.Clone(buffer[:n])}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return stream.CloseSend()
		} else if err != nil {
			return err
		}
	}
}
