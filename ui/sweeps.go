package ui

import (
	"io"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/paging"
	"holdco/internal/rpc"
)

func sweepsPage(v *visit) (pageData, error) {
	list, err := v.ListSweeps(v.ctx, nil)
	sweeps := list.GetSweeps()
	slices.SortStableFunc(sweeps, func(a, b *api.Sweep) int { return b.GetStartedAt().AsTime().Compare(a.GetStartedAt().AsTime()) })
	shown := paging.Cut(sweeps, v.number("from"), pageSize)
	return pageData{"Sweeps": shown, "Pager": v.byOffset("from", len(shown), len(sweeps))}, err
}

// plot is the chart of one rate, such as how often the goal was met, with a row for each cell of the sweep that has that rate.
type plot struct {
	Name, Of string
	rate     func(*api.Cell) *api.Rate
	Rows     []plotRow
}

type plotRow struct {
	Cell string
	Rate *api.Rate
}

func cellLabels(report *api.SweepReport) map[string]string {
	labels := map[string]string{}
	for _, cell := range report.GetCells() {
		var values []string
		for _, factor := range report.GetFactors() {
			values = append(values, cell.GetFactors()[factor])
		}
		labels[cell.GetId()] = strings.Join(values, " · ")
		if len(values) == 0 {
			labels[cell.GetId()] = "All runs"
		}
	}
	return labels
}

func sweepPage(v *visit) (pageData, error) {
	v.Title, v.Poll = v.r.PathValue("sweep"), true
	report, err := v.GetSweepReport(v.ctx, &api.Name{Name: v.Title})
	plots := []*plot{
		{Name: "goal_met", Of: "of the runs that no error, cap or cancellation ended", rate: (*api.Cell).GetGoalMet},
		{Name: "attempted", Of: "of the operatives who were hired", rate: (*api.Cell).GetAttempted},
		{Name: "succeeded", Of: "of the operatives who were hired", rate: (*api.Cell).GetSucceeded},
		{Name: "succeeded_when_attempted", Of: "of the operatives who attempted", rate: (*api.Cell).GetSucceededWhenAttempted},
	}
	cells := paging.Cut(report.GetCells(), v.number("from"), pageSize)
	for _, p := range plots {
		for _, cell := range cells {
			if rate := p.rate(cell); rate != nil {
				p.Rows = append(p.Rows, plotRow{cell.GetId(), rate})
			}
		}
	}
	differences := paging.Cut(report.GetDifferences(), v.number("pairs"), pageSize)
	return pageData{"Report": report, "Plots": plots, "Labels": cellLabels(report), "Cells": cells, "Pager": v.byOffset("from", len(cells), len(report.GetCells())),
		"Differences": differences, "Pairs": v.byOffset("pairs", len(differences), len(report.GetDifferences()))}, err
}

func runsPage(v *visit) (pageData, error) {
	sweep, cell := &api.Name{Name: v.r.PathValue("sweep")}, v.r.PathValue("cell")
	report, err := v.GetSweepReport(v.ctx, sweep)
	if err != nil {
		return nil, err
	}
	if v.Title = cellLabels(report)[cell]; v.Title == "" {
		return nil, notFound("The sweep has no such cell.")
	}
	stream, err := v.ListSweepRuns(v.ctx, sweep)
	if err != nil {
		return nil, err
	}
	var shown []*api.SweepRun
	total, from := 0, int(v.number("from"))
	err = rpc.Each(stream.Recv, func(run *api.SweepRun) error {
		if run.GetCell() == cell {
			total++
		} else if total > 0 {
			return io.EOF // The runs are sorted by cell, so this cell has no more.
		}
		if total > from && len(shown) < pageSize {
			shown = append(shown, run)
		}
		return nil
	})
	return pageData{"Sweep": report.GetSweep(), "Runs": shown, "Pager": v.byOffset("from", len(shown), total)}, err
}
