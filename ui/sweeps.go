package ui

import (
	"cmp"
	"io"
	"maps"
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

// plot is the chart of one rate, such as how often the goal was met, with a row for each cell or pool that has that rate.
type plot struct {
	Title, Of string
	// Note is the note that all the rows share, if they do. Each row then has none of its own.
	Note string
	// Pooled is set if the rows are pools, and Mean if the chart shows a check's mean score in place of its rate.
	Pooled, Mean bool
	Rows         []plotRow
	rate         func(*api.Cell) *api.Rate
}

type plotRow struct {
	Cell, Note string
	Rate       *api.Rate
}

// plotsOf returns the charts of the given cells, or pools.
func plotsOf(cells []*api.Cell, pooled bool) []*plot {
	plots := []*plot{
		{Title: "Goal met", Of: "runs that met their goal", rate: (*api.Cell).GetGoalMet},
		{Title: "Attempted", Of: "runs with an attempt", rate: (*api.Cell).GetAttempted},
		{Title: "Succeeded", Of: "runs with a success", rate: (*api.Cell).GetSucceeded},
		{Title: "Succeeded when attempted", Of: "runs with a success, of those with an attempt", rate: (*api.Cell).GetSucceededWhenAttempted},
	}
	checks := map[string]*api.Rate{}
	for _, cell := range cells {
		maps.Copy(checks, cell.GetChecks())
	}
	for _, name := range slices.Sorted(maps.Keys(checks)) {
		rate := func(c *api.Cell) *api.Rate { return c.GetChecks()[name] }
		plots = append(plots, &plot{Title: "Check " + name, Of: "runs in which it passed", rate: rate},
			&plot{Title: "Check " + name, Of: "its mean score", Mean: true, rate: rate})
	}
	for _, p := range plots {
		p.Pooled = pooled
		p.addRows(cells)
	}
	return plots
}

func (p *plot) addRows(cells []*api.Cell) {
	notes := map[string]bool{}
	for _, cell := range cells {
		if rate := p.rate(cell); rate != nil {
			p.Rows = append(p.Rows, plotRow{cell.GetId(), rate.GetNote(), rate})
			if cell.GetRuns() > 0 {
				p.Note, notes[rate.GetNote()] = rate.GetNote(), true
			}
		}
	}
	if len(notes) > 1 {
		p.Note = ""
		return
	}
	for i := range p.Rows {
		p.Rows[i].Note = ""
	}
}

// cellLabels names each cell and each pool by the values of its factors.
func cellLabels(report *api.SweepReport) map[string]string {
	labels := map[string]string{}
	for _, cell := range slices.Concat(report.GetCells(), report.GetPools()) {
		var values []string
		for _, factor := range report.GetFactors() {
			if value, has := cell.GetFactors()[factor]; has {
				values = append(values, value)
			}
		}
		labels[cell.GetId()] = cmp.Or(strings.Join(values, " · "), "All runs")
	}
	return labels
}

func sweepPage(v *visit) (pageData, error) {
	v.Title, v.Poll = v.r.PathValue("sweep"), true
	report, err := v.GetSweepReport(v.ctx, &api.Name{Name: v.Title})
	cells := paging.Cut(report.GetCells(), v.number("from"), pageSize)
	pools := paging.Cut(report.GetPools(), v.number("pools"), pageSize)
	differences := paging.Cut(report.GetDifferences(), v.number("pairs"), pageSize)
	unpooled := slices.DeleteFunc(slices.Clone(report.GetFactors()), func(factor string) bool { return slices.Contains(report.GetPool(), factor) })
	return pageData{"Report": report, "Labels": cellLabels(report), "Unpooled": unpooled,
		"Plots": slices.Concat(plotsOf(pools, true), plotsOf(cells, false)), "Pools": v.byOffset("pools", len(pools), len(report.GetPools())),
		"Cells": cells, "Pager": v.byOffset("from", len(cells), len(report.GetCells())),
		"Differences": differences, "Pairs": v.byOffset("pairs", len(differences), len(report.GetDifferences()))}, err
}

func runsPage(v *visit) (pageData, error) {
	sweep, cell := &api.Name{Name: v.r.PathValue("sweep")}, v.r.PathValue("cell")
	report, err := v.GetSweepReport(v.ctx, sweep)
	if err != nil {
		return nil, err
	}
	if v.Title = cellLabels(report)[cell]; v.Title == "" || slices.ContainsFunc(report.GetPools(), func(pool *api.Cell) bool { return pool.GetId() == cell }) {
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
