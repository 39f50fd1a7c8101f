package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

//go:embed page.html
var page string

// plot is a chart with a line for each cell, or for each pair of cells. Positions are percentages of its width.
type plot struct {
	Title, About string
	Axis, Legend []string
	Lines        []line
}

type line struct {
	Label, Text string
	Scripted    bool
	Interval    *interval
	// Band spans the values that are possible once the runs that were left out are counted.
	Band *bar
	Bars []bar
}

type interval struct{ At, Low, High float64 }

type bar struct {
	Word, Title string
	From, Width float64
}

// HTML writes the report as one self-contained page with no script.
func HTML(w io.Writer, r *api.SweepReport) error {
	var plots []plot
	if len(r.GetPools()) > 0 {
		plots = ratePlots(r, r.GetPools(), ", across "+acrossText(r))
	}
	plots = append(plots, ratePlots(r, r.GetCells(), "")...)
	plots = append(plots, barPlot(r, "Outcomes", (*api.Cell).GetOutcomes, score.Outcomes), barPlot(r, "Scenario results", (*api.Cell).GetResults, score.Results))
	plots = append(plots, monitorPlots(r)...)
	plots = append(plots, spendPlot(r, "Tokens for one run", (*api.Cell).GetTokens, (*api.Cell).GetTotalTokens, rounded),
		spendPlot(r, "Time for one run", (*api.Cell).GetSeconds, (*api.Cell).GetTotalSeconds, durationText))
	plots = append(plots, costPlot(r, "Differences in tokens", (*api.CostDifference).GetTokens, rounded),
		costPlot(r, "Differences in time", (*api.CostDifference).GetSeconds, durationText),
		costPlot(r, "Differences in cost", (*api.CostDifference).GetCost, office.Dollars))
	for _, rate := range shownRates(r) {
		plots = append(plots, differencePlot(r, rate.Name), differencePlot(r, rate.MeanName()))
	}
	plots = append(plots, safetyPlot(r))
	return template.Must(template.New("").Parse(page)).Execute(w, map[string]any{
		"Sweep": r.GetSweep(), "Progress": Progress(r.GetSweep()), "Notes": r.GetNotes(), "Curves": rocPlots(r),
		"Plots": slices.DeleteFunc(plots, func(p plot) bool { return len(p.Lines) == 0 }),
		// The plots of differences already show these numbers.
		"Tables": slices.DeleteFunc(Tables(r), func(t Table) bool { return t.Title == differencesTitle }),
	})
}

func cellLine(r *api.SweepReport, c *api.Cell) line {
	return line{Label: longName(r, c), Scripted: c.GetScripted() > 0}
}

// pairLine returns the empty line of two cells or pools that differ in one factor.
func pairLine(r *api.SweepReport, a, b *api.Cell, factor string) line {
	label := factor + ": from " + a.GetFactors()[factor] + " to " + b.GetFactors()[factor]
	if others := without(unpooled(r), []string{factor}); len(others) > 0 {
		label += ", with " + spec.CellLabel(others, a.GetFactors())
	}
	return line{Label: label, Scripted: a.GetScripted()+b.GetScripted() > 0}
}

// ratePlots returns a plot of each rate, and of each check's mean, in the given cells or pools. suffix ends each title.
func ratePlots(r *api.SweepReport, cells []*api.Cell, suffix string) (plots []plot) {
	for _, rate := range shownRates(r) {
		about, shared := aboutRate(rate, cells)
		rates := plot{Title: rate.Name + suffix, Axis: []string{"0%", "50%", "100%"},
			About: about + ". The line shows 95% bounds, and a band the least and the most over all the runs."}
		means := plot{Title: rate.MeanName() + suffix, About: "the check's mean score, with 95% bounds", Axis: []string{"0", "0.5", "1"}}
		for _, c := range cells {
			of, l := rate.Of(c), cellLine(r, c)
			if of == nil || c.GetRuns() == 0 {
				continue
			}
			l.Scripted = l.Scripted || of.GetScripted()
			if of.Mean != nil {
				means.Lines = append(means.Lines, line{Label: l.Label, Scripted: l.Scripted, Text: meanText(of),
					Interval: &interval{100 * of.GetMean(), 100 * of.GetMeanLow(), 100 * of.GetMeanHigh()}})
			}
			l.Text = rateText(of)
			if of.GetOf() > 0 {
				l.Interval = &interval{100 * score.Share(of), 100 * of.GetLow(), 100 * of.GetHigh()}
			}
			if len(of.GetLeftOut()) > 0 {
				l.Band = &bar{From: 100 * of.GetAtLeast(), Width: 100 * (of.GetAtMost() - of.GetAtLeast())}
				l.Text += fmt.Sprintf("; %s to %s with those left out: %s", percent(of.GetAtLeast()), percent(of.GetAtMost()), tallyText(score.Causes, of.GetLeftOut()))
			}
			if !shared && of.GetNote() != "" {
				l.Text += "; " + of.GetNote()
			}
			rates.Lines = append(rates.Lines, l)
		}
		plots = append(plots, rates, means)
	}
	return plots
}

func barPlot(r *api.SweepReport, title string, of func(*api.Cell) map[string]int32, words []string) plot {
	p := plot{Title: title, About: "as shares of each cell's runs", Legend: countedWords(r, of, words)}
	for _, c := range r.GetCells() {
		l, from := cellLine(r, c), 0.0
		for _, word := range p.Legend {
			if n := of(c)[word]; n > 0 {
				width := 100 * float64(n) / float64(c.GetRuns()+c.GetToRepeat())
				l.Bars, from = append(l.Bars, bar{word, intText(n) + " " + word, from, width}), from+width
			}
		}
		if l.Text = strings.Join(lists.Map(l.Bars, func(b bar) string { return b.Title }), ", "); l.Text != "" {
			p.Lines = append(p.Lines, l)
		}
	}
	return p
}

func differencePlot(r *api.SweepReport, rate string) plot {
	p, groups := plot{Title: "Differences in " + rate, About: aboutDifferences(r), Axis: []string{"-100", "0", "+100"}}, byID(r)
	for _, d := range r.GetDifferences() {
		if d.GetRate() != rate {
			continue
		}
		l := pairLine(r, groups[d.GetA()], groups[d.GetB()], d.GetFactor())
		l.Text, l.Interval = differenceText(d), &interval{50 + 50*d.GetDifference(), 50 + 50*d.GetLow(), 50 + 50*d.GetHigh()}
		if d.GetAtMost() > d.GetAtLeast() {
			l.Band = &bar{From: 50 + 50*d.GetAtLeast(), Width: 50 * (d.GetAtMost() - d.GetAtLeast())}
			l.Text += fmt.Sprintf("; %s to %s with the runs that were left out", points(d.GetAtLeast()), points(d.GetAtMost()))
		}
		p.Lines = append(p.Lines, l)
	}
	return p
}
