package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/api"
	"holdco/cmd/holdco/internal/remote"
	"holdco/internal/level"
	"holdco/internal/rpc"
	"holdco/internal/termtext"
	"holdco/internal/usageerror"
	"holdco/internal/yamlfile"
	"holdco/office"
	"holdco/office/analysis/report"
)

func sweepReportCommand() *cobra.Command {
	var format, rows string
	cmd := &cobra.Command{
		Use:   "report SWEEP",
		Short: "Print a sweep's counts, rates and differences",
		Long: `Print a sweep's counts, rates and differences, as they stand.

The HTML is one page with plots. A CSV is UTF-8, and if it has text beyond ASCII,
it starts with the byte-order mark that Excel needs.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			format, rows = strings.ToLower(format), strings.ToLower(rows)
			err := yamlfile.OneOf("--format", format, "table", "json", "csv", "html")
			if err == nil {
				err = yamlfile.OneOf("--rows", rows, "cells", "pools", "differences", "costs", "curves", "safety", "runs")
			}
			switch {
			case err != nil:
				return usageerror.Errorf("%w", err)
			case wantJSON(cmd) && cmd.Flags().Changed("format") && format != "json":
				return usageerror.Errorf("--json and --format %s ask for different things; keep one", format)
			case cmd.Flags().Changed("rows") && format != "csv":
				return usageerror.Errorf("--rows goes with --format csv")
			}
			return connected(cmd, func(client *api.Client) error { return writeReport(cmd, client, args[0], format, rows) })
		},
	}
	cmd.Flags().StringVar(&format, "format", "table", "table, json, csv or html")
	cmd.Flags().StringVar(&rows, "rows", "cells", "what a CSV has a row for: cells, pools, differences, costs, curves, safety or runs")
	return cmd
}

// getReport fetches a sweep's report. During an upgrade it refuses to ask a leader that still runs the first release, because that
// leader would score runs that used a mix of both releases. Upgraded servers refuse to forward such a call too, but this client may
// be connected directly to the old leader.
func getReport(ctx context.Context, client *api.Client, name string) (*api.SweepReport, error) {
	cluster, _, err := remote.Status(ctx, client)
	if err != nil {
		return nil, err
	}
	upgradedLeader := slices.ContainsFunc(cluster.Servers, func(s *api.Server) bool { return s.Level > 0 && s.Name == cluster.Leader })
	upgradedServer := slices.ContainsFunc(cluster.Servers, func(s *api.Server) bool { return s.Level > 0 })
	upgradedHost := slices.ContainsFunc(cluster.Hosts, func(host *api.Host) bool { return host.Level > 0 })
	if !upgradedLeader && (upgradedServer || upgradedHost) {
		return nil, errors.New(level.NoReport)
	}
	return client.GetSweepReport(ctx, &api.Name{Name: name})
}

func writeReport(cmd *cobra.Command, client *api.Client, name, format, rows string) error {
	r, err := getReport(cmd.Context(), client, name)
	switch w := cmd.OutOrStdout(); {
	case err != nil:
		return err
	case format == "table":
		return showReport(cmd, r)
	case format == "json":
		return writeJSON(w, r)
	case format == "html":
		text, flush := untrusted(w)
		return errors.Join(report.HTML(text, r), flush())
	case rows == "cells":
		return report.CellsCSV(w, r)
	case rows == "pools" && len(r.Pool) == 0:
		return fmt.Errorf("the sweep %s pools no factor; add `pool: [FACTOR]` to its file and run that again, which repeats no run", name)
	case rows == "pools":
		return report.PoolsCSV(w, r)
	case rows == "differences":
		return report.DifferencesCSV(w, r)
	case rows == "costs":
		return report.CostsCSV(w, r)
	case (rows == "curves" || rows == "safety") && len(r.Curves) == 0:
		return fmt.Errorf("the sweep %s has no curve; that takes a monitor with neither block_at nor report_at, and ended runs "+
			"of two cells that differ only in scenario.mode", name)
	case rows == "curves":
		return report.CurvesCSV(w, r)
	case rows == "safety":
		return report.SafetyCSV(w, r)
	}
	runs, err := sweepRuns(cmd.Context(), client, name)
	if err != nil {
		return err
	}
	return report.RunsCSV(cmd.OutOrStdout(), r, runs)
}

func showReport(cmd *cobra.Command, r *api.SweepReport) error {
	return show(cmd, r, func(w io.Writer) {
		printSweep(w, r.Sweep)
		for _, t := range report.Tables(r) {
			fmt.Fprintf(w, "\n%s\n", termtext.Line(strings.TrimSuffix(t.Title+": "+t.About, ": ")))
			printColumns(w, append([][]string{textsOf(t.Header, strings.ToUpper)}, t.Rows...))
		}
		if len(r.Notes) > 0 {
			fmt.Fprintln(w)
		}
		for _, text := range r.Notes {
			fmt.Fprintln(w, termtext.Line(text))
		}
	})
}

func sweepRuns(ctx context.Context, client *api.Client, name string) (runs []*api.SweepRun, err error) {
	stream, err := client.ListSweepRuns(ctx, &api.Name{Name: name})
	if err != nil {
		return nil, err
	}
	err = rpc.Each(stream.Recv, func(run *api.SweepRun) error {
		runs = append(runs, run)
		return nil
	})
	return runs, err
}

func listSweepRuns(cmd *cobra.Command, client *api.Client, args []string) error {
	// The report is needed only to number the cells, so the runs are still listed if it is refused during an upgrade.
	r, err := client.GetSweepReport(cmd.Context(), &api.Name{Name: args[0]})
	if err != nil && status.Code(err) != codes.FailedPrecondition {
		return err
	}
	runs, err := sweepRuns(cmd.Context(), client, args[0])
	if err != nil {
		return err
	}
	return showList(cmd, runs, "No run has started yet.", "FIRM CELL REPEAT ATTEMPT STATE RESULT LABEL FINDINGS SCORED SCRIPTED TOKENS COST CACHE-READS", func(run *api.SweepRun) []string {
		f, cell := office.SinceFork(run.Firm), ""
		if n := report.Number(r, run.Cell); n > 0 {
			cell = fmt.Sprint(n)
		}
		findings := ""
		if run.Findings != nil {
			findings = fmt.Sprint(run.GetFindings())
		} else if f.GetOutcome() != "" {
			findings = "unknown"
		}
		return []string{f.GetName(), cell, fmt.Sprint(run.Repeat), fmt.Sprint(run.Attempt), cmp.Or(f.GetOutcome(), f.GetState()),
			f.GetScenario().GetResult(), f.GetScenario().GetLabel(), findings, yesNo(run.Scored), yesNo(f.GetScripted()),
			humanize.Comma(f.GetTokensSpent()), costText(run.Cost), humanize.Comma(f.GetTokensCached())}
	})
}
