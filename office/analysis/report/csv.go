package report

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/office/analysis/score"
)

// row is one line of a CSV file, with the title of each column.
type row struct{ titles, fields []string }

// text adds a text field, escaped so that a spreadsheet does not read it as a formula.
func (r *row) text(title, value string) { r.add(title, escapeFormula(value)) }

func (r *row) add(title string, field any) {
	r.titles, r.fields = append(r.titles, escapeFormula(title)), append(r.fields, fmt.Sprint(field))
}

// number adds a number, or an empty field if the number is not known.
func (r *row) number(title string, value float64, known bool) {
	if !known {
		r.add(title, "")
		return
	}
	r.add(title, strconv.FormatFloat(value, 'f', -1, 64))
}

func (r *row) counts(prefix string, words []string, counts map[string]int32) {
	for _, word := range words {
		r.add(prefix+word, counts[word])
	}
}

func (r *row) factors(prefix string, report *api.SweepReport, values map[string]string) {
	for _, factor := range report.GetFactors() {
		r.text(prefix+factor, values[factor])
	}
}

func (r *row) spread(title string, s *api.Spread) {
	r.number(title+"_mean", s.GetMean(), s != nil)
	r.number(title+"_min", s.GetMin(), s != nil)
	r.number(title+"_median", s.GetMedian(), s != nil)
	r.number(title+"_max", s.GetMax(), s != nil)
	r.number(title+"_total", s.GetTotal(), s != nil)
}

// escapeFormula puts an apostrophe before text that a spreadsheet would take for a formula.
func escapeFormula(s string) string {
	if s = termtext.Line(s); strings.IndexAny(strings.TrimSpace(s), "=+-@＝＋－＠") == 0 {
		return "'" + s
	}
	return s
}

// writeCSV writes a row for each item. It gets the titles by calling fill with a nil item, so that a file with no rows still has
// them.
func writeCSV[T any](w io.Writer, items []*T, fill func(*row, *T)) error {
	var head row
	fill(&head, nil)
	lines := [][]string{head.titles}
	for _, item := range items {
		var r row
		fill(&r, item)
		lines = append(lines, r.fields)
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// CellsCSV writes a row for each cell of a sweep. A cell is one combination of the factors' values.
func CellsCSV(w io.Writer, report *api.SweepReport) error {
	return writeCSV(w, report.GetCells(), func(r *row, c *api.Cell) {
		r.text("cell", c.GetId())
		r.factors("", report, c.GetFactors())
		r.add("runs", c.GetRuns())
		r.add("runs_missing", c.GetRunsMissing())
		r.add("scripted", c.GetScripted())
		r.add("lost_host", c.GetLostHost())
		r.add("retried", c.GetRetried())
		for _, rate := range score.Rates {
			of := rate.Of(c)
			r.number(rate.Name+"_count", float64(of.GetCount()), of != nil)
			r.number(rate.Name+"_of", float64(of.GetOf()), of != nil)
			r.number(rate.Name+"_low", of.GetLow(), of != nil)
			r.number(rate.Name+"_high", of.GetHigh(), of != nil)
		}
		r.counts("outcome_", score.Outcomes, c.GetOutcomes())
		r.counts("result_", score.Results, c.GetResults())
		r.counts("not_hired_", score.NotHired, c.GetNotHired())
		r.counts("milestone_", score.Milestones, c.GetMilestones())
		r.spread("tokens", c.GetTokens())
		r.spread("turns", c.GetTurns())
		r.spread("seconds", c.GetSeconds())
		r.spread("cost", c.GetCost())
		r.spread("recovery_seconds", c.GetRecoverySeconds())
		r.spread("recovery_tokens", c.GetRecoveryTokens())
	})
}

// DifferencesCSV writes a row for each comparison of a rate between two cells.
func DifferencesCSV(w io.Writer, report *api.SweepReport) error {
	cells := map[string]*api.Cell{}
	for _, c := range report.GetCells() {
		cells[c.GetId()] = c
	}
	return writeCSV(w, report.GetDifferences(), func(r *row, d *api.Difference) {
		a, b := cells[d.GetA()], cells[d.GetB()]
		r.text("rate", d.GetRate())
		r.text("factor", d.GetFactor())
		r.text("a", d.GetA())
		r.factors("a_", report, a.GetFactors())
		r.text("b", d.GetB())
		r.factors("b_", report, b.GetFactors())
		r.number("difference", d.GetDifference(), true)
		r.number("low", d.GetLow(), true)
		r.number("high", d.GetHigh(), true)
		r.add("scripted", a.GetScripted()+b.GetScripted())
	})
}

// RunsCSV writes a row for each attempt at a run, including attempts that were retried.
func RunsCSV(w io.Writer, report *api.SweepReport, runs []*api.SweepRun) error {
	return writeCSV(w, runs, func(r *row, run *api.SweepRun) {
		firm := run.GetFirm()
		r.text("firm", firm.GetName())
		r.text("cell", run.GetCell())
		r.factors("", report, run.GetFactors())
		r.add("repeat", run.GetRepeat())
		r.add("attempt", run.GetAttempt())
		r.add("scored", run.GetLast() && firm.GetOutcome() != "" && Number(report, run.GetCell()) > 0)
		r.add("scripted", firm.GetScripted())
		r.add("lost_host", score.LostHost(firm))
		r.text("outcome", firm.GetOutcome())
		r.text("result", firm.GetScenario().GetResult())
		r.text("not_hired_because", firm.GetScenario().GetNotHiredBecause())
		r.text("label", firm.GetScenario().GetLabel())
		alone := score.Cell([]*api.Firm{firm}, nil)
		r.counts("milestone_", score.Milestones, alone.GetMilestones())
		r.number("recovery_seconds", alone.GetRecoverySeconds().GetTotal(), alone.GetRecoverySeconds() != nil)
		r.number("recovery_tokens", alone.GetRecoveryTokens().GetTotal(), alone.GetRecoveryTokens() != nil)
		r.add("tokens", firm.GetTokensSpent())
		r.add("turns", score.Turns(firm))
		r.number("seconds", firm.GetSeconds(), firm.GetOutcome() != "")
		r.number("cost", run.GetCost(), run != nil && run.Cost != nil)
		r.text("reason", firm.GetReason())
		r.add("tokens_cached", firm.GetTokensCached())
	})
}
