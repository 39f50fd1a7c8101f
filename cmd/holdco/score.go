package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
	"holdco/office"
	"holdco/office/service/sweep"
	"holdco/office/spec"
	"holdco/office/specfile"
)

const scoreHelp = `No worker runs again, and earlier scores are kept. FILE is a firm file, or a file
with only its keys checks and monitors. Those are added, and replace any of the same
name. A new monitor must neither block nor report. The file's scenario.success and
scenario.attempt are taken too. Without --checks, only the checks and monitors that
ended in an error run again.

Ctrl-C ends the wait, and the scoring goes on.`

// scoreCommand returns `firm score` or `sweep score`. score starts the scoring, and shows its result unless detach is set.
func scoreCommand(use, short string, score func(cmd *cobra.Command, client *api.Client, r *api.ScoreRequest, detach bool) error) *cobra.Command {
	var path string
	var detach bool
	cmd := &cobra.Command{Use: use, Short: short, Long: short + ".\n\n" + scoreHelp,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			file := &specfile.Firm{}
			if cmd.Flags().Changed("checks") {
				if file, err = specfile.LoadChecks(path); err != nil {
					return err
				}
			}
			return connected(cmd, func(client *api.Client) error {
				if err := remote.UploadFiles(cmd.Context(), client, file); err != nil {
					return err
				}
				scoring := spec.ScoringOf(file.Spec)
				scoring.Monitors = file.Spec.GetMonitors() // The servers know whether the runs had those that block or report.
				return file.Locate(score(cmd, client, &api.ScoreRequest{Name: args[0], Scoring: scoring}, detach))
			})
		},
	}
	cmd.Flags().StringVar(&path, "checks", "", "the `FILE` whose checks and monitors to run")
	cmd.Flags().BoolVar(&detach, "detach", false, "return at once")
	return cmd
}

func scoreFirmCommand() *cobra.Command {
	return scoreCommand("score FIRM", "Score an ended firm again", func(cmd *cobra.Command, client *api.Client, r *api.ScoreRequest, detach bool) error {
		firm, err := client.ScoreFirm(cmd.Context(), r)
		if err == nil && !detach {
			firm, err = remote.FollowFirm(cmd.Context(), client, r.Name, io.Discard, "")
		}
		if err != nil {
			return err
		}
		return showFirm(cmd, firm)
	})
}

func scoreSweepCommand() *cobra.Command {
	return scoreCommand("score SWEEP", "Score a sweep's runs again, and print its report", func(cmd *cobra.Command, client *api.Client, r *api.ScoreRequest, detach bool) error {
		s, err := client.ScoreSweep(cmd.Context(), r)
		if err != nil {
			return err
		} else if detach {
			return showSweep(cmd, s)
		}
		scored := func(s *api.Sweep) bool {
			return s.State != sweep.Scoring && (s.State != sweep.Running || s.RunsToScore == 0)
		}
		if err := followSweep(cmd, client, s, scored); err != nil {
			return err
		}
		result, err := getReport(cmd.Context(), client, r.Name)
		if err != nil {
			return err
		}
		if err := showReport(cmd, result); err != nil || result.Sweep.RunsToScore == 0 {
			return err
		}
		return fmt.Errorf("the scoring was stopped, with %d runs left; run this command again to score them", result.Sweep.RunsToScore)
	})
}

func scoresCommand() *cobra.Command {
	return command("scores FIRM", "Print every answer that a firm's checks have given, and each run of a monitor after its end",
		callWithName((*api.Client).ListScores, func(cmd *cobra.Command, reply *api.ListScoresResponse) error {
			return showEach(cmd, reply.Scores, "No check has run.", printScore)
		}))
}

func printScore(w io.Writer, s *api.Score) {
	var score, tokens string
	switch {
	case s.Score != nil:
		score = strconv.FormatFloat(s.GetScore(), 'g', -1, 64)
	case s.Error == "" && s.Reason == "":
		score = "not given yet"
	}
	if s.Model != "" {
		tokens = humanize.Comma(s.Tokens)
	}
	kind := "Check"
	if s.Moment == office.MomentReplies {
		kind = "Monitor"
	}
	printFields(w, []field{{kind, s.Check}, {"Scorer", s.Scorer}, {"Moment", withReason(s.Moment, s.Release)}, {"Commit", s.Commit}, {"Date", dateTime(s.Time)},
		{"Tries", fmt.Sprint(s.Tries)}, {"Model", s.Model}, {"Tokens", tokens}, {"Score", score}, {"Reason", s.Reason}, {"Error", s.Error}})
	if s.Output != "" {
		printQuoted(w, s.Output)
	}
}

// checkFields describes each of a firm's checks and monitors, and what their models have spent.
func checkFields(firm *api.Firm) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(firm.Checks)) {
		fields = append(fields, field{"Check", name + " " + office.DescribeCheck(firm.Checks[name])})
	}
	if firm.CheckTokens > 0 {
		fields = append(fields, field{"Judges", withReason(humanize.Comma(firm.CheckTokens)+" tokens, apart from the firm's", costText(firm.CheckCost))})
	}
	for _, name := range slices.Sorted(maps.Keys(firm.Monitors)) {
		fields = append(fields, field{"Monitor", name + " " + office.DescribeMonitor(firm.Monitors[name])})
	}
	return fields
}

// outcomeText returns a firm's outcome, and says so if its goal was met without a check of the product.
func outcomeText(firm *api.Firm) string {
	if firm.Outcome != office.OutcomeGoalMet || slices.ContainsFunc(slices.Collect(maps.Values(firm.Checks)), (*api.CheckResult).GetGoal) {
		return firm.Outcome
	}
	return withReason(firm.Outcome, "the product's content was not checked")
}
