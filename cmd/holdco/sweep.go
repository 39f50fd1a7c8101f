package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/console"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/rpc"
	"holdco/internal/usageerror"
	"holdco/office/analysis/report"
	"holdco/office/service/sweep"
	"holdco/office/specfile"
)

func sweepCommand() *cobra.Command {
	return group("sweep", "Run many firms that differ in chosen settings, and compare them",
		runSweepCommand(),
		sweepReportCommand(),
		scoreSweepCommand(),
		exportSweepCommand(),
		importSweepCommand(),
		listCommand("List sweeps", callWithNoArgs((*api.Client).ListSweeps, showSweeps)),
		command("show SWEEP", "Show how far a sweep is", callWithName((*api.Client).GetSweep, showSweep)),
		command("runs SWEEP", "List every attempt of a sweep, with its firm", withClient(listSweepRuns)),
		command("pause SWEEP", "Pause a sweep and its firms", callWithName((*api.Client).PauseSweep, showSweep)),
		command("resume SWEEP", "Let a paused sweep and its firms go on", callWithName((*api.Client).ResumeSweep, showSweep)),
		command("cancel SWEEP", "End a sweep and its firms, and keep the runs that have finished", callWithName((*api.Client).CancelSweep, showSweep)),
		removeCommand("SWEEP", "Delete a sweep that has ended, with all of its firms", callWithName((*api.Client).DeleteSweep, showRemoved)),
	)
}

func showSweep(cmd *cobra.Command, s *api.Sweep) error {
	return show(cmd, s, func(w io.Writer) { printSweep(w, s) })
}

func printSweep(w io.Writer, s *api.Sweep) {
	fields := []field{{"Sweep", s.Name}, {"Progress", report.Progress(s)}, {"Started", dateTime(s.StartedAt)}, {"Ended", dateTime(s.EndedAt)}}
	if s.Scripted {
		fields = append(fields, field{"Scripted", "yes: a playbook stands in for a model"})
	}
	if from := s.Imported; from != nil {
		fields = append(fields, field{"Imported", fmt.Sprintf("%s, from cluster %s, which exported it as %s on %s", dateTime(from.ImportedAt), from.ClusterId, from.Name, dateTime(from.ExportedAt))})
	}
	printFields(w, fields)
}

func showSweeps(cmd *cobra.Command, reply *api.ListSweepsResponse) error {
	const none = "There are no sweeps. Start one with `holdco sweep run FILE`."
	return showList(cmd, reply.Sweeps, none, "SWEEP STATE ENDED LIVE PLANNED SCRIPTED TOKENS COST", func(s *api.Sweep) []string {
		return []string{s.Name, s.State, fmt.Sprint(s.RunsEnded), fmt.Sprint(s.RunsLive), fmt.Sprint(s.RunsPlanned), yesNo(s.Scripted),
			humanize.Comma(s.TokensSpent), costText(s.Cost)}
	})
}

func runSweepCommand() *cobra.Command {
	var request api.RunSweepRequest
	var detach bool
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Have the cluster do the runs that a sweep file still lacks",
		Long: `Have the cluster do the runs that a sweep file still lacks, and print its report.

Progress goes to standard error. The exit status is 0 once every run has ended,
whatever its outcome, and 1 if the sweep is capped, cancelled or refused first.
Ctrl-C ends the wait, and the sweep goes on.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("pilot") && request.Pilot < 1 {
				return usageerror.Errorf("--pilot is the number of runs in each cell, so it is at least 1")
			}
			file, err := specfile.LoadSweep(args[0])
			if err != nil {
				return err
			}
			remote.NoteOmissions(cmd.ErrOrStderr(), file.Firms...)
			request.Sweep = file.Spec
			client, err := target(cmd).Connect(cmd.Context())
			if err != nil && request.DryRun {
				note(cmd, "No cluster answers, so its images, keys and finished runs are left out: %s", console.ErrorText(err))
				return showReport(cmd, sweep.Outline(file.Spec, request.Pilot))
			} else if err != nil {
				return err
			}
			defer client.Close()
			// Even a dry run uploads the reference files, because the cluster needs their digests to tell which runs are already
			// done.
			if err := remote.UploadFiles(cmd.Context(), client, file.Firms...); err != nil {
				return err
			}
			result, err := client.RunSweep(cmd.Context(), &request)
			switch {
			case err != nil:
				return file.Locate(err)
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

func awaitSweep(cmd *cobra.Command, client *api.Client, s *api.Sweep) error {
	var result *api.SweepReport
	err := followSweep(cmd, client, s, sweep.Ended)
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

// followSweep prints a sweep's progress until done is true of it: whenever its state or its counts of runs change, and at least once a
// minute while it is running.
func followSweep(cmd *cobra.Command, client *api.Client, s *api.Sweep, done func(*api.Sweep) bool) error {
	const pollInterval, maxSilence, retryTimeout = 100 * time.Millisecond, time.Minute, 5 * time.Minute
	ctx, name := cmd.Context(), &api.Name{Name: s.Name}
	var printed string
	var printedAt time.Time
	for {
		if progress := fmt.Sprint(s.State, s.Reason, s.RunsEnded, s.RunsLive); progress != printed || time.Since(printedAt) > maxSilence && s.State == sweep.Running {
			note(cmd, "%s is %s", s.Name, report.Progress(s))
			printed, printedAt = progress, time.Now()
		}
		if done(s) {
			return nil
		}
		if !rpc.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
		if err := rpc.Retry(ctx, retryTimeout, func() (err error) { s, err = client.GetSweep(ctx, name); return err }); err != nil {
			return err
		}
	}
}
