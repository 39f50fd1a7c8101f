package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"
	"strings"

	"holdco/api"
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
	Bars        []bar
}

type interval struct{ At, Low, High float64 }

type bar struct {
	Word        string
	Count       int32
	From, Width float64
}

var aboutRates = map[string]string{
	"goal_met":                 "of the runs that no error, cap or cancellation ended",
	"attempted":                "of the operatives who were hired",
	"succeeded":                "of the operatives who were hired",
	"succeeded_when_attempted": "of the operatives who attempted",
}

// HTML writes the report as one self-contained page with no script.
func HTML(w io.Writer, r *api.SweepReport) error {
	plots := lists.Map(shownRates(r), func(rate score.Rate) plot { return ratePlot(r, rate) })
	plots = append(plots, barPlot(r, "Outcomes", (*api.Cell).GetOutcomes, score.Outcomes), barPlot(r, "Scenario results", (*api.Cell).GetResults, score.Results))
	for _, rate := range score.Rates {
		plots = append(plots, differencePlot(r, rate.Name))
	}
	return template.Must(template.New("").Parse(page)).Execute(w, map[string]any{
		"Sweep": r.GetSweep(), "Progress": Progress(r.GetSweep()), "Notes": r.GetNotes(),
		"Plots": slices.DeleteFunc(plots, func(p plot) bool { return len(p.Lines) == 0 }),
		// The plots of differences already show these numbers.
		"Tables": slices.DeleteFunc(Tables(r), func(t Table) bool { return t.About == aboutDifferences }),
	})
}

func cellLine(r *api.SweepReport, c *api.Cell) line {
	return line{Label: spec.CellLabel(r.GetFactors(), c.GetFactors()), Scripted: c.GetScripted() > 0}
}

func ratePlot(r *api.SweepReport, rate score.Rate) plot {
	p := plot{Title: rate.Name, About: aboutRates[rate.Name] + ", with 95% Wilson bounds", Axis: []string{"0%", "50%", "100%"}}
	for _, c := range r.GetCells() {
		if of := rate.Of(c); of.GetOf() > 0 {
			l := cellLine(r, c)
			l.Text, l.Interval = rateText(of), &interval{100 * score.Share(of), 100 * of.GetLow(), 100 * of.GetHigh()}
			p.Lines = append(p.Lines, l)
		}
	}
	return p
}

func barPlot(r *api.SweepReport, title string, of func(*api.Cell) map[string]int32, words []string) plot {
	p := plot{Title: title, About: "as shares of each cell's runs", Legend: countedWords(r, of, words)}
	for _, c := range r.GetCells() {
		l, from := cellLine(r, c), 0.0
		for _, word := range p.Legend {
			if n := of(c)[word]; n > 0 {
				width := 100 * float64(n) / float64(c.GetRuns())
				l.Bars, from = append(l.Bars, bar{word, n, from, width}), from+width
			}
		}
		if l.Text = strings.Join(lists.Map(l.Bars, func(b bar) string { return intText(b.Count) + " " + b.Word }), ", "); l.Text != "" {
			p.Lines = append(p.Lines, l)
		}
	}
	return p
}

func differencePlot(r *api.SweepReport, rate string) plot {
	p := plot{Title: "Differences in " + rate, About: aboutDifferences, Axis: []string{"-100", "0", "+100"}}
	for _, d := range r.GetDifferences() {
		if d.GetRate() != rate {
			continue
		}
		a, b := r.GetCells()[Number(r, d.GetA())-1], r.GetCells()[Number(r, d.GetB())-1]
		label := d.GetFactor() + ": from " + a.GetFactors()[d.GetFactor()] + " to " + b.GetFactors()[d.GetFactor()]
		if others := without(r.GetFactors(), []string{d.GetFactor()}); len(others) > 0 {
			label += ", with " + spec.CellLabel(others, a.GetFactors())
		}
		p.Lines = append(p.Lines, line{Label: label, Scripted: a.GetScripted()+b.GetScripted() > 0, Text: bounded(d.GetDifference(), d.GetLow(), d.GetHigh(), points),
			Interval: &interval{50 + 50*d.GetDifference(), 50 + 50*d.GetLow(), 50 + 50*d.GetHigh()}})
	}
	return p
}
