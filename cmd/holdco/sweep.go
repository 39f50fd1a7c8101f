package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/rpc"
	"holdco/internal/usageerror"
	"holdco/office"
	"holdco/office/analysis/report"
	"holdco/office/service/sweep"
	"holdco/office/specfile"
)

func init() { commands = append(commands, sweepCommand) }

func sweepCommand() *cobra.Command {
	return group("sweep", "Run many firms that differ in chosen settings, and compare them",
		runSweepCommand(),
		sweepReportCommand(),
		listCommand("List sweeps", listSweeps),
		sweepVerb("show", "Show how far a sweep is", (*api.Client).GetSweep),
		&cobra.Command{Use: "runs SWEEP", Short: "List every attempt of a sweep, with its firm", Args: takes("SWEEP"), RunE: withClient(listSweepRuns)},
		sweepVerb("pause", "Pause a sweep and its firms", (*api.Client).PauseSweep),
		sweepVerb("resume", "Let a paused sweep and its firms go on", (*api.Client).ResumeSweep),
		sweepVerb("cancel", "End a sweep and its firms, and keep the runs that have finished", (*api.Client).CancelSweep),
		removeCommand("sweep", "SWEEP", "Delete a sweep that has ended, with all of its firms", (*api.Client).DeleteSweep),
	)
}

func sweepVerb(verb, short string, call func(*api.Client, context.Context, *api.Name, ...grpc.CallOption) (*api.Sweep, error)) *cobra.Command {
	return &cobra.Command{Use: verb + " SWEEP", Short: short, Args: takes("SWEEP"),
		RunE: withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			s, err := call(client, cmd.Context(), &api.Name{Name: args[0]})
			if err != nil {
				return err
			}
			return show(cmd, s, func(w io.Writer) { printSweep(w, s) })
		})}
}

func printSweep(w io.Writer, s *api.Sweep) {
	fields := []field{{"Sweep", s.Name}, {"Progress", report.Progress(s)}, {"Started", dateTime(s.StartedAt)}, {"Ended", dateTime(s.EndedAt)}}
	if s.Scripted {
		fields = append(fields, field{"Scripted", "yes: a playbook stands in for a model"})
	}
	printFields(w, fields)
}

func listSweeps(cmd *cobra.Command, client *api.Client) error {
	reply, err := client.ListSweeps(cmd.Context(), &emptypb.Empty{})
	if err != nil {
		return err
	}
	const none = "There are no sweeps. Start one with `holdco sweep run FILE`."
	return showList(cmd, reply.Sweeps, none, "SWEEP STATE ENDED LIVE PLANNED SCRIPTED TOKENS COST", func(s *api.Sweep) []string {
		return []string{s.Name, s.State, fmt.Sprint(s.RunsEnded), fmt.Sprint(s.RunsLive), fmt.Sprint(s.RunsPlanned), yesNo(s.Scripted),
			humanize.Comma(s.TokensSpent), costText(s.Cost)}
	})
}

func costText(cost *float64) string {
	if cost == nil {
		return ""
	}
	return office.Dollars(*cost)
}

func runSweepCommand() *cobra.Command {
	var request api.RunSweepRequest
	var detach bool
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Have the cluster do the runs that a sweep file still lacks",
		Long: `Have the cluster do the runs that a sweep file still lacks, and print its report.

Progress goes to standard error. The exit status is 0 once every run has ended,
whatever its outcome, and 1 if the sweep is capped or cancelled first. Ctrl-C
ends the wait, and the sweep goes on.`,
		Args: takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("pilot") && request.Pilot < 1 {
				return usageerror.Errorf("--pilot is the number of runs in each cell, so it is at least 1")
			}
			file, err := specfile.LoadSweep(args[0])
			if err != nil {
				return err
			}
			request.Sweep = file.Spec
			client, err := connect(cmd)
			if err != nil && request.DryRun {
				note(cmd, "No cluster answers, so its images, keys and finished runs are left out: %s", errorText(err))
				return showReport(cmd, sweep.Outline(file.Spec, request.Pilot))
			} else if err != nil {
				return err
			}
			defer client.Close()
			result, err := submitSweep(cmd.Context(), client, file, &request)
			switch {
			case err != nil:
				return err
			case request.DryRun:
			case detach:
				note(cmd, "Started. See how far it is with: holdco sweep show %s", file.Spec.Name)
			default:
				return awaitSweep(cmd, client, result.Sweep)
			}
			return showReport(cmd, result)
		},
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "check the file and show what would run, and start nothing")
	cmd.Flags().Int32Var(&request.Pilot, "pilot", 0, "stop at `N` runs in each cell, and project the cost, time and fleet of the rest")
	cmd.Flags().BoolVar(&request.Replace, "replace", false, "take over an unfinished sweep of this name, even with none of its cells, or without its cap")
	cmd.Flags().BoolVar(&detach, "detach", false, "return at once")
	return cmd
}

// submitSweep uploads references in a dry run too, since their digests are part of a run's identity.
func submitSweep(ctx context.Context, client *api.Client, file *specfile.Sweep, request *api.RunSweepRequest) (_ *api.SweepReport, err error) {
	uploaded := map[string]*api.Blob{}
	for _, firm := range file.Firms {
		for i, path := range firm.References {
			if uploaded[path] == nil {
				if uploaded[path], err = uploadFile(ctx, client, path); err != nil {
					return nil, err
				}
			}
			firm.Spec.References[i].Blob = uploaded[path]
		}
	}
	return client.RunSweep(ctx, request)
}

func awaitSweep(cmd *cobra.Command, client *api.Client, s *api.Sweep) error {
	var result *api.SweepReport
	err := followSweep(cmd, client, s)
	if err == nil {
		result, err = getReport(cmd.Context(), client, s.Name)
	}
	if err != nil {
		note(cmd, "The sweep does not need this command. See it with `holdco sweep show %s`, or end it with `holdco sweep cancel %[1]s`.", s.Name)
		return err
	}
	result.RunsStarted = result.Sweep.RunsStarted
	if err := showReport(cmd, result); err != nil || result.Sweep.State == sweep.Done {
		return err
	}
	return fmt.Errorf("the sweep is %s: %s", result.Sweep.State, result.Sweep.Reason)
}

// followSweep says how far a sweep is whenever a run starts or ends, and else now and then.
func followSweep(cmd *cobra.Command, client *api.Client, s *api.Sweep) error {
	const every, atLeastEvery, patience = 500 * time.Millisecond, time.Minute, 5 * time.Minute
	ctx, name := cmd.Context(), &api.Name{Name: s.Name}
	var said string
	var saidAt time.Time
	for {
		if news := fmt.Sprint(s.State, s.Reason, s.RunsEnded, s.RunsLive); news != said || time.Since(saidAt) > atLeastEvery && s.State == sweep.Running {
			note(cmd, "%s is %s", s.Name, report.Progress(s))
			said, saidAt = news, time.Now()
		}
		if sweep.Ended(s) {
			return nil
		}
		if !rpc.Sleep(ctx, every) {
			return ctx.Err()
		}
		if err := rpc.Repeat(ctx, patience, func() (err error) { s, err = client.GetSweep(ctx, name); return err }); err != nil {
			return err
		}
	}
}
