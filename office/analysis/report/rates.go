package report

import (
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// This file formats a report's rates, and the differences between them.

var aboutRates = map[string]string{
	"goal_met":                 "runs that met their goal",
	"attempted":                "runs with an attempt",
	"succeeded":                "runs with a success",
	"succeeded_when_attempted": "runs with a success, of those with an attempt",
}

// shownRates returns the rates that at least one cell has. A sweep with no scenario and no check has only goal_met.
func shownRates(r *api.SweepReport) []score.Rate {
	return lists.Filter(score.Rates(r.GetCells()), func(rate score.Rate) bool {
		return slices.ContainsFunc(r.GetCells(), func(c *api.Cell) bool { return rate.Of(c) != nil })
	})
}

// aboutRate says what a rate counts in the given cells. It includes their note if they all have the same one, and reports whether so.
func aboutRate(rate score.Rate, cells []*api.Cell) (about string, shared bool) {
	about = aboutRates[rate.Name]
	if rate.Check != "" {
		about = "runs in which the check passed"
	}
	cells = lists.Filter(cells, func(c *api.Cell) bool { return rate.Of(c) != nil && c.GetRuns() > 0 })
	notes := slices.Compact(lists.Map(cells, func(c *api.Cell) string { return rate.Of(c).GetNote() }))
	if len(notes) == 1 && notes[0] != "" {
		about += "; " + notes[0]
	}
	return about, len(notes) <= 1
}

func acrossText(r *api.SweepReport) string { return strings.Join(r.GetPool(), " and ") }

// unpooled returns the factors that tell one pool from another.
func unpooled(r *api.SweepReport) []string { return without(r.GetFactors(), r.GetPool()) }

// rateTables returns the table that names the pools, and a table for each rate, with a row for each pool and each cell.
func rateTables(r *api.SweepReport) []Table {
	pools := Table{Title: "Pools", About: "cells taken together across " + acrossText(r) + ", with bounds that treat each cell as one cluster",
		Header: slices.Concat([]string{"pool"}, unpooled(r), []string{"runs", "missing", "cells"})}
	for _, pool := range r.GetPools() {
		pools.Rows = append(pools.Rows, slices.Concat([]string{pool.GetId()},
			lists.Map(unpooled(r), func(factor string) string { return pool.GetFactors()[factor] }),
			[]string{intText(pool.GetRuns()), intText(pool.GetRunsMissing()), intText(int32(len(pool.GetCells())))}))
	}
	return append([]Table{pools}, lists.Map(shownRates(r), func(rate score.Rate) Table { return rateTable(r, rate) })...)
}

func rateTable(r *api.SweepReport, rate score.Rate) Table {
	groups := slices.Concat(r.GetPools(), r.GetCells())
	about, shared := aboutRate(rate, groups)
	t := Table{Title: rate.Name, About: about, Header: []string{"cell", "rate (95% bounds)", "at_least", "at_most", "left_out"}}
	if rate.Check != "" {
		t.Header = append(t.Header, "mean (95% bounds)", "errors")
	}
	if !shared {
		t.Header = append(t.Header, "note")
	}
	for _, c := range groups {
		of := rate.Of(c)
		if of == nil {
			continue
		}
		row := []string{shortName(r, c), rateText(of), percent(of.GetAtLeast()), percent(of.GetAtMost()), tallyText(score.Causes, of.GetLeftOut())}
		if rate.Check != "" {
			row = append(row, meanText(of), intText(of.GetErrors()))
		}
		if !shared {
			row = append(row, of.GetNote())
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// shortName returns a cell's number, or a pool's id.
func shortName(r *api.SweepReport, c *api.Cell) string {
	if n := Number(r, c.GetId()); n > 0 {
		return fmt.Sprint(n)
	}
	return c.GetId()
}

// longName names a cell or a pool by its factors.
func longName(r *api.SweepReport, c *api.Cell) string {
	switch {
	case len(c.GetCells()) == 0:
		return spec.CellLabel(r.GetFactors(), c.GetFactors())
	case len(unpooled(r)) == 0:
		return "all runs"
	}
	return spec.CellLabel(unpooled(r), c.GetFactors())
}

func rateText(r *api.Rate) string {
	if r.GetOf() == 0 {
		return "0/0"
	}
	return fmt.Sprintf("%d/%d %s", r.GetCount(), r.GetOf(), bounded(score.Share(r), r.GetLow(), r.GetHigh(), percent))
}

func meanText(r *api.Rate) string {
	if r.Mean == nil {
		return ""
	}
	return bounded(r.GetMean(), r.GetMeanLow(), r.GetMeanHigh(), scoreText)
}

// byID returns a report's cells and pools.
func byID(r *api.SweepReport) map[string]*api.Cell {
	groups := map[string]*api.Cell{}
	for _, c := range slices.Concat(r.GetCells(), r.GetPools()) {
		groups[c.GetId()] = c
	}
	return groups
}

const differencesTitle = "Differences"

func aboutDifferences(r *api.SweepReport) string {
	about := "in percentage points, or hundredths of a score, with 95% bounds that are not corrected for their number"
	if len(r.GetPool()) > 0 {
		about += ", clustered by " + acrossText(r)
	}
	if len(r.GetBaseline()) > 0 {
		named := lists.Filter(r.GetFactors(), func(factor string) bool { return r.GetBaseline()[factor] != "" })
		about += "; from the baseline " + spec.CellLabel(named, r.GetBaseline())
	}
	return about
}

func differences(r *api.SweepReport) Table {
	t := Table{Title: differencesTitle, About: aboutDifferences(r), Header: []string{"cells", "factor", "change", "rate", "difference", "at_least", "at_most"}}
	groups := byID(r)
	for _, d := range r.GetDifferences() {
		a, b := groups[d.GetA()], groups[d.GetB()]
		least, most := "", ""
		if d.AtLeast != nil {
			least, most = points(d.GetAtLeast()), points(d.GetAtMost())
		}
		t.Rows = append(t.Rows, []string{shortName(r, a) + " to " + shortName(r, b), d.GetFactor(),
			a.GetFactors()[d.GetFactor()] + " to " + b.GetFactors()[d.GetFactor()], d.GetRate(), differenceText(d), least, most})
	}
	return t
}

func differenceText(d *api.Difference) string {
	text := bounded(d.GetDifference(), d.GetLow(), d.GetHigh(), points)
	if d.GetPaired() {
		text += ", paired"
	}
	return text
}
