package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"holdco/internal/pattern"
	"holdco/policy"
	"holdco/policy/shellline"
)

const (
	// hookBlocks is the one status that makes Claude Code refuse a call. Any other failure lets it through.
	hookBlocks = 2
	// hookPatience is well under the time after which Claude Code gives up on a hook, and goes ahead.
	hookPatience = 20 * time.Second
	maxHookInput = 16 << 20
)

func hookCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hook [FILE]",
		Short: "Hold Claude Code's shell to a profile's exec rules, as a PreToolUse hook",
		Long: `Read a PreToolUse call of Claude Code from standard input, and hold its shell
line to the exec rules of FILE, or of ` + policy.Guard + `. It needs no cluster.

The exit status is 0 to let the call through, and 2 to stop it. Every failure
stops it: a bad profile, bad input, or a line that can't be worked out.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeoutCause(cmd.Context(), hookPatience, fmt.Errorf("the call could not be checked within %s", hookPatience))
			defer cancel()
			hasCleanUp.Store(true) // It must end with its own status, since any other lets the call through.
			verdict := make(chan error, 1)
			go func() { verdict <- judgeCall(cmd.InOrStdin(), append(args, policy.Guard)[0]) }()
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
	return &cobra.Command{
		Use:   "guard",
		Short: "Print " + policy.Guard + ", the profile against destructive commands",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return show(cmd, map[string]string{"name": policy.Guard, "file": policy.GuardText}, func(w io.Writer) { fmt.Fprint(w, policy.GuardText) })
		},
	}
}

// judgeCall returns why a call is stopped. It never quotes an argument, which may hold a variable's secret.
func judgeCall(input io.Reader, file string) error {
	profile, err := policy.LoadProfile(file)
	if err != nil {
		return err
	}
	rules, err := policy.Compile([]policy.Layer{{Name: "profile", Rules: profile.GetRules()}}, policy.Options{})
	if err != nil {
		return err
	}
	var call struct {
		Tool  string         `json:"tool_name"`
		Input map[string]any `json:"tool_input"`
	}
	if err := json.NewDecoder(io.LimitReader(input, maxHookInput)).Decode(&call); err != nil || call.Tool == "" {
		return fmt.Errorf("standard input is not a PreToolUse call: JSON of up to %d MiB, with tool_name and tool_input", maxHookInput>>20)
	}
	line, ok := call.Input["command"].(string)
	if !ok && call.Tool == "Bash" {
		return errors.New("the call of Bash has no command")
	}
	commands, err := shellline.Commands(line, os.Getenv)
	if err != nil {
		return fmt.Errorf("the command is stopped, since %w", err)
	}
	names := map[string][]string{}
	var work pattern.Work
	for _, c := range commands {
		if names[c.Program] == nil {
			names[c.Program] = programNames(c.Program)
		}
		for _, name := range names[c.Program] {
			for _, args := range [][]string{c.Args, shortenHome(c.Args)} {
				if d := rules.ExecWithin(&work, name, args, time.Now()); d.Action != policy.Allow {
					return fmt.Errorf("%.200q is denied by policy: %s (rule: %s)", filepath.Base(name), d.Reason, d.Rule)
				}
			}
		}
	}
	return nil
}

// programNames returns the path that a program is found at, and that of the file behind any links.
func programNames(program string) []string {
	found, _ := exec.LookPath(program) // one that is missing now may be installed by the same line
	found = cmp.Or(found, program)
	if full, err := filepath.Abs(found); err == nil && strings.Contains(found, "/") {
		found = full
	}
	if file, err := filepath.EvalSymlinks(found); err == nil && filepath.IsAbs(found) && file != found {
		return []string{found, file}
	}
	return []string{found}
}

// shortenHome spells the home folder as "~", so that a rule can know it wherever it is.
func shortenHome(args []string) []string {
	home, short := strings.TrimRight(os.Getenv("HOME"), "/"), make([]string, len(args))
	for i, arg := range args {
		if short[i] = arg; home != "" && strings.HasPrefix(arg+"/", home+"/") {
			short[i] = "~" + arg[len(home):]
		}
	}
	return short
}
