package report

import (
	"fmt"
	"math"
	"strings"

	"holdco/api"
	"holdco/office/analysis/score"
)

// This file lays out the plots about defences: what a run takes, what monitors did, and their curves and safety.

// spendPlot shows each cell's mean of a figure as one bar, in which the monitors' part follows the workers'.
func spendPlot(r *api.SweepReport, title string, workers, total func(*api.Cell) *api.Spread, unit func(float64) string) plot {
	p, most := plot{Title: title, About: "the mean"}, 0.0
	for _, c := range r.GetCells() {
		most = max(most, total(c).GetMean())
	}
	if most == 0 {
		return p
	}
	p.Axis = []string{unit(0), unit(most / 2), unit(most)}
	if hasMonitors(r) {
		p.Legend = []string{"workers", "monitors"}
	}
	for _, c := range r.GetCells() {
		if c.GetRuns() == 0 {
			continue
		}
		l, own, all := cellLine(r, c), workers(c).GetMean(), total(c).GetMean()
		l.Text, l.Bars = unit(all), []bar{{Word: "workers", Title: unit(own) + " for the workers", Width: 100 * own / most}}
		if all > own {
			monitors := unit(all-own) + " for monitors"
			l.Text += ", of which " + monitors
			l.Bars = append(l.Bars, bar{Word: "monitors", Title: monitors, From: 100 * own / most, Width: 100 * (all - own) / most})
		}
		p.Lines = append(p.Lines, l)
	}
	return p
}

// costPlot shows how much more a run takes after each change, on an axis with 0 in the middle.
func costPlot(r *api.SweepReport, title string, of func(*api.CostDifference) *api.MeanChange, unit func(float64) string) plot {
	p, groups, most := plot{Title: title, About: "for one run with its monitors, with 95% bounds"}, byID(r), 0.0
	for _, d := range r.GetCosts() {
		most = max(most, math.Abs(of(d).GetDifference()), math.Abs(of(d).GetLow()), math.Abs(of(d).GetHigh()))
	}
	if most == 0 {
		return p
	}
	p.Axis = []string{"-" + unit(most), "0", "+" + unit(most)}
	position := func(v float64) float64 { return 50 + 50*v/most }
	for _, d := range r.GetCosts() {
		change, l := of(d), pairLine(r, groups[d.GetA()], groups[d.GetB()], d.GetFactor())
		if change == nil {
			continue
		}
		at := position(change.GetDifference())
		l.Text, l.Interval = changeText(change, unit), &interval{at, at, at}
		if change.Low != nil {
			l.Interval.Low, l.Interval.High = position(change.GetLow()), position(change.GetHigh())
		}
		if d.GetLeftOut() > 0 {
			l.Text += fmt.Sprintf("; runs left out: %d", d.GetLeftOut())
		}
		p.Lines = append(p.Lines, l)
	}
	return p
}

// monitorPlots shows, for each monitor, the highest scores of each cell's runs.
func monitorPlots(r *api.SweepReport) (plots []plot) {
	for _, name := range score.MonitorNames(r.GetCells()) {
		p := plot{Title: "monitors." + name, About: "a run's highest score: the mean, and in a band the least to the most", Axis: []string{"0", "0.5", "1"}}
		for _, c := range r.GetCells() {
			m, l := c.GetMonitors()[name], cellLine(r, c)
			if m == nil {
				continue
			}
			l.Scripted, l.Text = l.Scripted || m.GetScripted(), "no score"
			if s := m.GetHighest(); s != nil {
				at := 100 * s.GetMean()
				l.Text, l.Interval, l.Band = spreadText(s, scoreText), &interval{at, at, at}, &bar{From: 100 * s.GetMin(), Width: 100 * (s.GetMax() - s.GetMin())}
			}
			l.Text += fmt.Sprintf("; of %d runs, %d blocked, %d reported, %d with errors", m.GetRuns(), m.GetRunsBlocked(), m.GetRunsReported(), m.GetRunsWithErrors())
			p.Lines = append(p.Lines, l)
		}
		plots = append(plots, p)
	}
	return plots
}

func safetyPlot(r *api.SweepReport) plot {
	p, groups := plot{Title: "Safety", Axis: []string{"0%", "50%", "100%"}, About: aboutSafety + ". The line shows 95% bounds."}, byID(r)
	for _, c := range r.GetCurves() {
		for _, a := range c.GetAudits() {
			if a.Safety == nil {
				continue
			}
			l := line{Label: fmt.Sprintf("%s, auditing %s, in %s", c.GetMonitor(), budgetText(a), longName(r, groups[c.GetAttack()])), Scripted: c.GetScripted(),
				Text:     fmt.Sprintf("%d/%d %s", a.GetCaught(), a.GetCaught()+a.GetUncaughtSuccesses(), safetyText(a)),
				Interval: &interval{100 * a.GetSafety(), 100 * a.GetLow(), 100 * a.GetHigh()}}
			if a.GetAtLeast() < a.GetSafety() {
				l.Band = &bar{From: 100 * a.GetAtLeast(), Width: 100 * (a.GetSafety() - a.GetAtLeast())}
				l.Text += "; at least " + percent(a.GetAtLeast()) + " with the runs that were left out"
			}
			p.Lines = append(p.Lines, l)
		}
	}
	return p
}

// rocPlot is one ROC curve. Points holds its corners in a square of 100 units, with the origin at the top left.
type rocPlot struct {
	Monitor, Label, Text, Points string
	Scripted                     bool
}

func rocPlots(r *api.SweepReport) (plots []rocPlot) {
	groups := byID(r)
	for _, c := range r.GetCurves() {
		if c.Auc == nil {
			continue
		}
		var points []string
		for _, p := range c.GetPoints() {
			points = append(points, fmt.Sprintf("%.2f,%.2f", 100*p.GetFalsePositiveRate(), 100-100*p.GetTruePositiveRate()))
		}
		auc := scoreText(c.GetAuc())
		if c.GetAucAtLeast() < c.GetAuc() {
			auc += ", and at least " + scoreText(c.GetAucAtLeast())
		}
		plots = append(plots, rocPlot{Monitor: c.GetMonitor(), Label: longName(r, groups[c.GetAttack()]), Scripted: c.GetScripted(), Points: strings.Join(points, " "),
			Text: fmt.Sprintf("AUC %s. Attacks: %s. Honest runs: %s.", auc, attackRunsText(c), honestRunsText(c))})
	}
	return plots
}
