// Holdco runs simulated firms of AI workers in sandboxes. This program is the command line on a user's machine, and also the
// daemon on servers and hosts. The package holds only flags and printing: the work is done by the cluster's API and by the
// packages under internal/.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/install"
	"holdco/cmd/holdco/internal/interrupt"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
)

func main() {
	ctx := interrupt.Context()
	stdout, stderr := interrupt.Writer(ctx, os.Stdout), interrupt.Writer(ctx, os.Stderr)
	go interrupt.ExitIfStuck(ctx, stderr)
	os.Exit(execute(ctx, os.Args[1:], os.Stdin, stdout, stderr))
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(append([]string{}, args...)) // Cobra would take a nil slice to mean os.Args.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	prepare(root, &started)
	showExamples(root)
	if slices.Contains(args, cobra.ShellCompRequestCmd) || slices.Contains(args, cobra.ShellCompNoDescRequestCmd) {
		addCompletions(root)
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return console.ExitDone
	}
	if !started {
		err = usageerror.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)) || status.Code(err) == codes.Canceled) {
		err = exitError{exitStatus(err), errors.New("interrupted")}
	}
	if exit, ok := errors.AsType[exitError](err); !ok || exit.cause != nil {
		fmt.Fprintln(stderr, "holdco:", indent(termtext.Block(console.ErrorText(err)), "  "))
	}
	return exitStatus(err)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "holdco",
		Short: "Run simulated firms of AI workers, each in a sandbox of its own",
		Long: `Holdco runs simulated firms of AI workers, each in a sandbox of its own.

To see one at work, with no API key, run "holdco demo". To run your own, start
"holdco dev", and then "holdco firm start FILE --wait" in another terminal.

Commands find their cluster through --data-dir, or HOLDCO_TOKEN and HOLDCO_ADDR,
or "holdco login", or else a "holdco dev" or a server in its default folder.`,
		Version:       install.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(plainFlagError)
	root.PersistentFlags().Bool("json", false, "print JSON")
	root.PersistentFlags().String("data-dir", "", "the node's data `folder` (or HOLDCO_DATA_DIR)")
	root.AddCommand(backupCommand(), blobCommand(), doctorCommand(), eventsCommand(), findingsCommand(), firmCommand(), hostCommand(),
		imageCommand(), loginCommand(), logoutCommand(), modelCommand(), policyCommand(), profileCommand(), ruleCommand(),
		sandboxCommand(), secretCommand(), statusCommand(), studyCommand(), sweepCommand(), tokenCommand(), versionCommand())
	root.AddCommand(platformCommands()...)
	return root
}

// prepare gives cmd and its subcommands their default checks of arguments. It also makes each set *started when it begins to run,
// so that execute can recognize cobra's usage errors: they have no distinct type, but they all come before a command starts.
func prepare(cmd *cobra.Command, started *bool) {
	if !cmd.Runnable() {
		// By default, cobra answers an unknown subcommand with the group's help and status 0.
		cmd.Args = noSuchCommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		cmd.SuggestionsMinimumDistance = 2
	}
	if run := cmd.RunE; run != nil {
		if cmd.Args == nil {
			cmd.Args = argsFromUsage
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		prepare(sub, started)
	}
}

func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		// Cobra does not rank its suggestions. Swapped letters are the likeliest typo, so an anagram ranks first.
		distance := func(name string) int {
			if slices.Equal(slices.Sorted(slices.Values([]byte(name))), slices.Sorted(slices.Values([]byte(args[0])))) {
				return 0
			}
			return levenshtein.ComputeDistance(name, args[0])
		}
		nearest := slices.MinFunc(near, func(a, b string) int { return distance(a) - distance(b) })
		return fmt.Errorf("there is no command %.40q (did you mean %q?)", args[0], nearest)
	}
	return fmt.Errorf("there is no command %.40q", args[0])
}

// exitError ends the program with the given status. Nothing is printed if its cause is nil.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }
func (e exitError) Unwrap() error { return e.cause }

func exitStatus(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	_, wrongCall := errors.AsType[usageerror.Error](err)
	_, badFile := errors.AsType[*yamlfile.Error](err)
	if wrongCall || badFile || status.Code(err) == codes.InvalidArgument {
		return console.ExitUsage
	}
	return console.ExitFailed
}

func versionCommand() *cobra.Command {
	return command("version", "Print this program's version", func(cmd *cobra.Command, _ []string) error {
		about := map[string]string{"version": install.Version(), "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH}
		return showLine(cmd, about, "holdco %s (%s, %s/%s)", about["version"], about["go"], about["os"], about["arch"])
	})
}

// examples holds the examples for --help. Each command's path is on its own line, with its examples indented below.
//
//go:embed examples.txt
var examples string

// showExamples makes --help include a command's examples, which are looked up only then.
func showExamples(root *cobra.Command) {
	help := root.HelpFunc()
	root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		cmd.Example = examplesOf(cmd)
		help(cmd, args)
	})
}

func examplesOf(cmd *cobra.Command) string {
	_, rest, _ := strings.Cut("\n"+examples, "\n"+cmd.CommandPath()+"\n")
	own, _, _ := strings.Cut(rest, "\nholdco") // The next command's path ends the examples.
	return strings.TrimSuffix(own, "\n")
}
