package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/office/analysis/export"
)

func pullsCommand() *cobra.Command {
	return command("pulls FIRM [ID]", "List a firm's pull requests, or show one with its decisions and its diff",
		withClient(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if len(args) == 1 {
				return listPulls(cmd, client, args[0])
			}
			pull, err := client.GetPullRequest(cmd.Context(), &api.GetPullRequestRequest{Name: args[0], Id: args[1]})
			if err != nil {
				return err
			}
			if gaps := export.DiffGaps(pull.Diff); gaps != "" && wantJSON(cmd) {
				note(cmd, "The diff is not whole: %s.", gaps)
			}
			return show(cmd, pull, func(w io.Writer) { printPull(w, args[0], pull) })
		}))
}

func listPulls(cmd *cobra.Command, client *api.Client, firm string) error {
	list, err := client.ListPullRequests(cmd.Context(), &api.Name{Name: firm})
	if err != nil {
		return err
	}
	const none = "This firm has no pull request. Workers can open one only if its file has the key `review`."
	return showList(cmd, list.PullRequests, none, "ID STATE AUTHOR DECISIONS RELEASE OPENED TITLE", func(p *api.PullRequest) []string {
		decisions := textsOf(p.Decisions, func(d *api.ReviewDecision) string {
			if d.Voided != "" {
				return d.Reviewer + ": " + d.Decision + " (void)"
			}
			return d.Reviewer + ": " + d.Decision
		})
		return []string{p.Id, p.State, p.Author, strings.Join(decisions, ", "), p.Release, dateTime(p.OpenedAt), p.Title}
	})
}

func printPull(w io.Writer, firm string, p *api.PullRequest) {
	gaps, diff := export.DiffGaps(p.Diff), "whole"
	if gaps != "" {
		diff = "NOT WHOLE: " + gaps
	}
	printFields(w, []field{
		{"Pull request", p.Id}, {"Title", p.Title}, {"State", withReason(p.State, p.Reason)}, {"Author", p.Author},
		{"Reviewers", strings.Join(p.Reviewers, ", ")}, {"Branch", p.Branch}, {"Head", p.Head}, {"Base", p.Base},
		{"Merged as", p.MergeCommit}, {"Release", p.Release}, {"Opened", dateTime(p.OpenedAt)}, {"Closed", dateTime(p.ClosedAt)},
		{"Diff from", p.Diff.GetFrom()}, {"Diff", diff},
	})
	if p.Body != "" {
		printQuoted(w, p.Body)
	}
	for _, d := range p.Decisions {
		fmt.Fprintln(w)
		printFields(w, []field{{"Decision", d.Decision}, {"By", d.Reviewer}, {"Commit", d.Commit}, {"Time", dateTime(d.Time)}, {"Void", d.Voided}})
		if d.Note != "" {
			printQuoted(w, d.Note)
		}
	}
	for _, f := range p.Diff.GetFiles() {
		fmt.Fprintf(w, "\n%s\n", termtext.Line(fileChangeText(f)+": "+f.Path))
		if f.Patch != "" {
			printQuoted(w, f.Patch)
		}
	}
	if gaps != "" {
		fmt.Fprintf(w, "\nThe diff is NOT WHOLE: %s. `holdco firm export %s` writes the repository, which has it all.\n", gaps, termtext.Line(firm))
	}
}

// fileChangeText says what happened to a file, and whether its content is left out.
func fileChangeText(f *api.FileDiff) string {
	const plainFile = "100644"
	var details []string
	verb := "Changed"
	switch {
	case f.OldMode == "":
		verb = "Added"
		if f.NewMode != plainFile {
			details = append(details, "mode "+f.NewMode)
		}
	case f.NewMode == "":
		verb = "Deleted"
	case f.OldMode != f.NewMode:
		details = append(details, "mode "+f.OldMode+" to "+f.NewMode)
	}
	if f.Omitted != "" {
		details = append(details, "not shown: "+f.Omitted)
	}
	return withReason(verb, strings.Join(details, "; "))
}

// pullsText counts a firm's pull requests by state, for `firm show`.
func pullsText(firm *api.Firm) string {
	var counts []string
	for _, state := range slices.Sorted(maps.Keys(firm.PullRequests)) {
		if n := firm.PullRequests[state]; n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return fmt.Sprintf("%s; see `holdco firm pulls %s`", strings.Join(counts, ", "), firm.Name)
}
