//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdco/agent"
	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/localrun"
	"holdco/internal/channel"
	"holdco/internal/drivertable"
	"holdco/internal/yamlfile"
)

const (
	defaultRunLimit  = 10 * time.Second
	defaultMaxOutput = 32 << 10
	maxMaxOutput     = 16 << 20
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- CMD...",
		Short: "Run one command in a new sandbox on this machine, and keep nothing",
		Long: `Run one command in a new sandbox on this machine, and keep nothing.

It needs no cluster. Where there is one, its final and global rules apply, and
the output goes to its record. The sandbox has no network unless a rule allows it.
If this machine lacks the boundary or a limit that the profile asks for, the
command runs without, and a line on standard error says so.

The exit status is the command's own, or 124 if it timed out, 125 if Holdco
failed, and 126 if it was denied.`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return errors.New("give a command, after --")
			}
			return nil
		},
	}
	cmd.Flags().SetInterspersed(false)
	options := addRunFlags(cmd, "with --json, keep")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := newRunner(cmd, options)
		if err != nil {
			return runFailure(err)
		}
		defer r.Close()
		var status int
		if wantJSON(cmd) {
			var result localrun.Result
			if result, err = r.Capture(cmd.Context(), args, cmd.InOrStdin(), options.Timeout); err == nil {
				status, err = result.Status, writeJSON(cmd.OutOrStdout(), result)
			}
		} else {
			stdout, flushOut := untrusted(cmd.OutOrStdout())
			stderr, flushErr := untrusted(cmd.ErrOrStderr())
			status, err = r.Run(cmd.Context(), channel.Command{Args: args, Stdin: cmd.InOrStdin(), Stdout: stdout, Stderr: stderr}, options.Timeout)
			err = cmp.Or(err, flushOut(), flushErr())
		}
		switch {
		case errors.Is(err, agent.ErrTimedOut):
			return exitError{console.ExitTimedOut, fmt.Errorf("the command timed out after %s, and was killed; raise --timeout, or give 0 for no limit", options.Timeout)}
		case err != nil:
			return runFailure(err)
		case status != console.ExitDone:
			return exitError{status: status}
		}
		return nil
	}
	return cmd
}

// runFailure gives Holdco's own failures status 125, so that they can't be mistaken for the command's status 1. A usage
// error keeps its status of 2.
func runFailure(err error) error {
	if exitStatus(err) == console.ExitUsage {
		return err
	}
	return exitError{console.ExitHoldcoFailed, err}
}

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Offer `holdco run` as an MCP tool, on standard input and output",
		Long: `Offer "holdco run" as the MCP tool "run", on standard input and output.

Each call gets a new sandbox. The flags say what that is; a call can choose only
its shell line, its input and a shorter time limit.`,
	}
	options := addRunFlags(cmd, "return")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r, err := newRunner(cmd, options)
		if err != nil {
			return err
		}
		defer r.Close()
		return r.ServeMCP(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
	}
	return cmd
}

// addRunFlags adds the flags that `holdco run` and `holdco mcp` share. keep is the start of --max-output's help text.
func addRunFlags(cmd *cobra.Command, keep string) *localrun.Options {
	o, flags := &localrun.Options{Timeout: defaultRunLimit, MaxOutput: defaultMaxOutput}, cmd.Flags()
	flags.String("profile", "", "the profile's `file`, or a stored one's name (default 1GiB of memory, 512MiB of disk, 512 processes)")
	flags.StringVar(&o.Driver, "driver", "", "the `driver`: "+strings.Join(drivertable.Names, ", ")+" (default the nearest to the profile's isolation)")
	flags.StringVar(&o.Image, "image", "", "a built image's `folder`, or its name in the cluster, in place of the profile's")
	flags.Var(timeLimit{(*duration)(&o.Timeout)}, "timeout", "kill the command and all that it started after this long; 0 for no limit")
	flags.StringArrayVar(&o.Mounts, "mount", nil, "show this `folder` read-only, at the same path; may be repeated")
	flags.StringVar(&o.Workdir, "workdir", "", "the sandbox's `folder` to start in (default "+channel.Workspace+")")
	flags.StringArrayVar(&o.Env, "env", nil, "set a variable, as `NAME=VALUE`; may be repeated")
	flags.StringSliceVar(&o.AllowPrivate, "allow-private", nil, "a private `range` that rules may open; may be repeated")
	flags.StringVar(&o.Proxy, "proxy", "", "reach public addresses through the HTTP proxy at this `URL`")
	flags.BoolVar(&o.ProxyByName, "proxy-by-name", false, proxyByNameUsage)
	flags.BoolVar(&o.NoCluster, "no-cluster", false, "neither take a cluster's rules nor write to its record")
	flags.Var((*outputLimit)(&o.MaxOutput), "max-output", keep+" this much of standard output, and as much of standard error")
	return o
}

func newRunner(cmd *cobra.Command, o *localrun.Options) (*localrun.Runner, error) {
	o.Target, o.Stderr = target(cmd), cmd.ErrOrStderr()
	if flag := cmd.Flag("profile"); flag.Changed {
		o.LoadProfile = func() (*api.Profile, error) { return findProfile(cmd, flag.Value.String()) }
	}
	return localrun.New(cmd.Context(), *o)
}

// timeLimit is a duration flag that also accepts 0, which means no limit.
type timeLimit struct{ *duration }

func (l timeLimit) Set(text string) error {
	if d, err := time.ParseDuration(text); err == nil && d == 0 {
		*l.duration = 0
		return nil
	}
	return l.duration.Set(text)
}

// outputLimit is the flag --max-output, a size such as 32KiB.
type outputLimit yamlfile.Size

func (*outputLimit) Type() string     { return "size" }
func (l *outputLimit) String() string { return console.ByteSize(int64(*l)) }

func (l *outputLimit) Set(text string) error {
	if err := (*yamlfile.Size)(l).UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if *l < 1 || *l > maxMaxOutput {
		return fmt.Errorf("give from 1 byte to %s", console.ByteSize(maxMaxOutput))
	}
	return nil
}
