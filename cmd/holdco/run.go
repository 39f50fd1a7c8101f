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
	"holdco/internal/channel"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
)

const (
	defaultRunLimit  = 10 * time.Second
	defaultMaxOutput = 32 << 10
	maxMaxOutput     = 16 << 20
)

func init() { commands = append(commands, runCommand) }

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
	flags := addRunFlags(cmd, "with --json, keep")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r, err := flags.runner(cmd)
		if err != nil {
			return runFailure(err)
		}
		defer r.close()
		var status int
		if wantJSON(cmd) {
			var result runResult
			if result, err = r.capture(cmd.Context(), args, cmd.InOrStdin(), r.sandbox.Limit); err == nil {
				status, err = result.Status, writeJSON(cmd.OutOrStdout(), result)
			}
		} else {
			stdout, flushOut := untrusted(cmd.OutOrStdout())
			stderr, flushErr := untrusted(cmd.ErrOrStderr())
			status, err = r.run(cmd.Context(), channel.Command{Args: args, Stdin: cmd.InOrStdin(), Stdout: stdout, Stderr: stderr}, r.sandbox.Limit)
			err = cmp.Or(err, flushOut(), flushErr())
		}
		switch {
		case errors.Is(err, agent.ErrTimedOut):
			return exitError{exitTimedOut, fmt.Errorf("the command timed out after %s, and was killed; raise --timeout, or give 0 for no limit", r.sandbox.Limit)}
		case err != nil:
			return runFailure(err)
		case status != exitDone:
			return exitError{status: status}
		}
		return nil
	}
	return cmd
}

// runFailure keeps Holdco's own failures apart from a command's status 1.
func runFailure(err error) error {
	if exitStatus(err) == exitUsage {
		return err
	}
	return exitError{exitHoldcoFailed, err}
}

// runFlags are those that run and mcp share.
type runFlags struct {
	profile, driver, image, workdir, proxy string
	proxyByName                            bool
	mounts, env, private                   []string
	timeout                                timeLimit
	maxOutput                              outputLimit
	local                                  bool
}

func addRunFlags(cmd *cobra.Command, keep string) *runFlags {
	f, flags := &runFlags{timeout: timeLimit(defaultRunLimit), maxOutput: defaultMaxOutput}, cmd.Flags()
	flags.StringVar(&f.profile, "profile", "", "the profile's `file`, or a stored one's name (default 1GiB of memory, 512MiB of disk, 512 processes)")
	flags.StringVar(&f.driver, "driver", "", "the `driver`: "+strings.Join(driverNames, ", ")+" (default the nearest to the profile's isolation)")
	flags.StringVar(&f.image, "image", "", "a built image's `folder`, or its name in the cluster, in place of the profile's")
	flags.Var(&f.timeout, "timeout", "kill the command and all that it started after this long; 0 for no limit")
	flags.StringArrayVar(&f.mounts, "mount", nil, "show this `folder` read-only, at the same path; may be repeated")
	flags.StringVar(&f.workdir, "workdir", "", "the sandbox's `folder` to start in (default "+channel.Workspace+")")
	flags.StringArrayVar(&f.env, "env", nil, "set a variable, as `NAME=VALUE`; may be repeated")
	flags.StringSliceVar(&f.private, "allow-private", nil, "a private `range` that rules may open; may be repeated")
	flags.StringVar(&f.proxy, "proxy", "", "reach public addresses through the HTTP proxy at this `URL`")
	flags.BoolVar(&f.proxyByName, "proxy-by-name", false, proxyByNameUsage)
	flags.BoolVar(&f.local, "no-cluster", false, "neither take a cluster's rules nor write to its record")
	flags.Var(&f.maxOutput, "max-output", keep+" this much of standard output, and as much of standard error")
	return f
}

func (f *runFlags) check() error {
	if f.driver != "" {
		if err := yamlfile.OneOf("--driver", f.driver, driverNames...); err != nil {
			return usageerror.Errorf("%w", err)
		}
	}
	for _, pair := range f.env {
		if strings.Index(pair, "=") < 1 {
			return usageerror.Errorf("each --env must be NAME=VALUE") // unquoted, as it may be a credential
		}
	}
	return nil
}

// timeLimit is a duration that may be 0, for none.
type timeLimit time.Duration

func (*timeLimit) Type() string     { return "duration" }
func (l *timeLimit) String() string { return time.Duration(*l).String() }

func (l *timeLimit) Set(text string) error {
	if d, err := time.ParseDuration(text); err == nil && d == 0 {
		*l = 0
		return nil
	}
	return (*duration)(l).Set(text)
}

type outputLimit yamlfile.Size

func (*outputLimit) Type() string     { return "size" }
func (l *outputLimit) String() string { return byteSize(int64(*l)) }

func (l *outputLimit) Set(text string) error {
	if err := (*yamlfile.Size)(l).UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if *l < 1 || *l > maxMaxOutput {
		return fmt.Errorf("give from 1 byte to %s", byteSize(maxMaxOutput))
	}
	return nil
}
