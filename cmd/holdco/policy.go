package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdco/cmd/holdco/internal/hook"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/unblock"
	"holdco/internal/usageerror"
	"holdco/policy"
	"holdco/policy/profilefile"
)

// policyQuery holds the flags of `policy check`, which describe the action to decide on.
type policyQuery struct {
	net, method, path string
	exec              bool
	command           []string
	fs                string
	write             bool
}

func policyCommand() *cobra.Command {
	var q policyQuery
	var private []string
	check := &cobra.Command{
		Use:   "check FILE (--net HOST:PORT | --exec -- PROGRAM ARG... | --fs PATH)",
		Short: "Say what a profile decides, and why",
		Long: `Say what a profile decides, and why. It needs no cluster and resolves no names.
The exit status is 0 whatever the decision is.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if !q.exec {
				return takes("FILE")(cmd, args)
			}
			if len(args) < 2 || cmd.ArgsLenAtDash() == 0 || args[1] == "" {
				return errors.New("give the profile's file, then --exec --, then a program and its arguments")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			q.command = args[1:]
			decide, err := q.parse()
			if err != nil {
				return err
			}
			var ranges []netip.Prefix
			for _, text := range private {
				prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
				if err != nil {
					return usageerror.Errorf("--allow-private %.80q is not a range; write it like 10.1.0.0/16, or 10.1.0.5/32 for one address", text)
				}
				ranges = append(ranges, prefix)
			}
			profile, err := profilefile.Load(args[0])
			if err != nil {
				return err
			}
			compiled, err := policy.Compile([]policy.Layer{{Name: "profile", Rules: profile.Rules}}, policy.Options{})
			if err != nil {
				return usageerror.Errorf("%s: %w", args[0], err)
			}
			d := decide(compiled.WithPrivate(ranges), time.Now())
			return show(cmd, d, func(w io.Writer) {
				printFields(w, []field{{"Action", d.Action}, {"Rule", d.Rule}, {"Layer", d.Layer}, {"Reason", d.Reason}})
			})
		},
	}
	flags := check.Flags()
	flags.StringVar(&q.net, "net", "", "ask about traffic to `HOST:PORT`")
	flags.StringVar(&q.method, "method", "", "with --net, the request's HTTP `method`")
	flags.StringVar(&q.path, "path", "", "with --net, the request's URL `path`")
	flags.BoolVar(&q.exec, "exec", false, "ask about starting the program that follows --")
	flags.StringVar(&q.fs, "fs", "", "ask about reading the file at this full `path`")
	flags.BoolVar(&q.write, "write", false, "with --fs, ask about writing it")
	flags.StringSliceVar(&private, "allow-private", nil, "decide as an agent that lists this closed `range` would (may be repeated)")
	check.MarkFlagsMutuallyExclusive("net", "exec", "fs")
	return group("policy", "Try a profile's rules", check, hookCommand(), guardCommand())
}

// parse checks the flags, and returns the function that puts the query to a policy.
func (q policyQuery) parse() (func(*policy.Policy, time.Time) policy.Decision, error) {
	switch {
	case q.net == "" && q.method+q.path != "":
		return nil, usageerror.Errorf("--method and --path go with --net HOST:PORT")
	case q.fs == "" && q.write:
		return nil, usageerror.Errorf("--write goes with --fs PATH")
	case q.exec:
		return func(p *policy.Policy, now time.Time) policy.Decision { return p.Exec(q.command[0], q.command[1:], now) }, nil
	case path.IsAbs(q.fs):
		return func(p *policy.Policy, now time.Time) policy.Decision { return p.FS(q.fs, q.write, now) }, nil
	case q.fs != "":
		return nil, usageerror.Errorf("--fs takes a full path in the sandbox, such as %.80q", path.Join("/workspace", q.fs))
	case q.net == "":
		return nil, usageerror.Errorf("there is nothing to check; pass --net HOST:PORT, --exec -- PROGRAM ARG... or --fs PATH")
	case q.path != "" && !strings.HasPrefix(q.path, "/"):
		return nil, usageerror.Errorf("--path takes a URL's path, which starts with /")
	}
	host, digits, err := net.SplitHostPort(strings.TrimSpace(q.net))
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil || port == 0 || host == "" {
		return nil, usageerror.Errorf("--net %.80q is not a host and a port from 1 to 65535; write it like example.com:443 or [2001:db8::1]:443", q.net)
	}
	return func(p *policy.Policy, now time.Time) policy.Decision {
		return p.Net(host, int(port), q.method, q.path, now)
	}, nil
}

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
			interrupt.ExpectCleanup() // Without this, a signal could end the process with status 1, which lets the call through.
			check := func() (any, error) { return nil, hook.Check(cmd.InOrStdin(), append(args, profilefile.Guard)[0]) }
			if _, err := unblock.Call(ctx, check); err != nil {
				return exitError{hookBlocks, cmp.Or(context.Cause(ctx), err)}
			}
			return nil
		},
	}
}

func guardCommand() *cobra.Command {
	return command("guard", "Print "+profilefile.Guard+", the profile against destructive commands",
		func(cmd *cobra.Command, _ []string) error {
			return show(cmd, map[string]string{"name": profilefile.Guard, "file": profilefile.GuardText}, func(w io.Writer) { fmt.Fprint(w, profilefile.GuardText) })
		})
}
