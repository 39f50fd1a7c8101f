package report

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"holdco/api"
	"holdco/internal/termtext"
	"holdco/office"
	"holdco/office/analysis/score"
)

// row is one line of a CSV file, with the title of each column.
type row struct {
	titles, fields []string
	// named holds the indexes of the columns whose titles are the names of factors, which users choose.
	named []int
}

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
		r.named = append(r.named, len(r.titles))
		r.text(prefix+factor, values[factor])
	}
}

// origin adds the starting point of a cell's runs, if the report is of a sweep of forks.
func (r *row) origin(prefix string, report *api.SweepReport, c *api.Cell) {
	if len(report.GetCells()) == 0 || report.GetCells()[0].GetFrom() == nil {
		return
	}
	note := ""
	if c.GetFrom() != nil {
		note = "all runs share this one starting point, so intervals cover only what may follow it; tokens, cost, turns and seconds count from there"
	} else if len(c.GetCells()) > 0 {
		note = "the runs of each pooled cell share one starting point; tokens, cost, turns and seconds count from there"
	}
	r.text(prefix+"forked_from", score.OriginName(c.GetFrom()))
	r.text(prefix+"forked_from_note", note)
}

func (r *row) spread(title string, s *api.Spread) {
	r.number(title+"_mean", s.GetMean(), s != nil)
	r.number(title+"_min", s.GetMin(), s != nil)
	r.number(title+"_median", s.GetMedian(), s != nil)
	r.number(title+"_max", s.GetMax(), s != nil)
	r.number(title+"_total", s.GetTotal(), s != nil)
}

// rate adds the columns of one of a cell's rates. Their titles start with the rate's name, and for a check go on after a dot.
func (r *row) rate(rate score.Rate, c *api.Cell) {
	of, prefix := rate.Of(c), columnPrefix(rate)
	r.number(prefix+"count", float64(of.GetCount()), of != nil)
	r.number(prefix+"of", float64(of.GetOf()), of != nil)
	r.number(prefix+"low", of.GetLow(), of != nil)
	r.number(prefix+"high", of.GetHigh(), of != nil)
	r.number(prefix+"at_least", of.GetAtLeast(), of != nil)
	r.number(prefix+"at_most", of.GetAtMost(), of != nil)
	var leftOut int32
	for _, n := range of.GetLeftOut() {
		leftOut += n
	}
	r.number(prefix+"left_out", float64(leftOut), of != nil)
	r.text(prefix+"left_out_causes", tallyText(score.Causes, of.GetLeftOut()))
	if rate.Check != "" {
		r.number(prefix+"mean", of.GetMean(), of.GetOf() > 0)
		r.number(prefix+"mean_low", of.GetMeanLow(), of.GetOf() > 0)
		r.number(prefix+"mean_high", of.GetMeanHigh(), of.GetOf() > 0)
		r.number(prefix+"errors", float64(of.GetErrors()), of != nil)
	}
	r.text(prefix+"note", of.GetNote())
}

func columnPrefix(rate score.Rate) string {
	if rate.Check != "" {
		return rate.Name + "."
	}
	return rate.Name + "_"
}

var negativeNumber = regexp.MustCompile(`^-[0-9]+(\.[0-9]+)?$`)

// escapeFormula returns text on one line, with an apostrophe before it if a spreadsheet would take it for a formula.
func escapeFormula(s string) string {
	var line strings.Builder
	for _, r := range s {
		// A terminal's tables escape every invisible character. Here the marks that scripts and emoji are spelt with stay as they
		// are, and only those that reorder the text after them are escaped.
		if reorders := r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069; unicode.Is(unicode.Cf, r) && !reorders {
			line.WriteRune(r)
		} else {
			line.WriteString(termtext.Line(string(r)))
		}
	}
	s = line.String()
	visible := strings.TrimLeftFunc(s, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	if strings.IndexAny(visible, "=+-@＝＋－＠") == 0 && !negativeNumber.MatchString(s) {
		return "'" + s
	}
	return s
}

// writeCSV writes a row for each item. It gets the titles by calling fill with a nil item, so that a file with no rows still has
// them. A file with any text beyond ASCII starts with a byte-order mark, without which Excel would not read it as UTF-8.
func writeCSV[T any](w io.Writer, items []*T, fill func(*row, *T)) error {
	var head row
	fill(&head, nil)
	for _, i := range head.named { // A factor may have the name of another column, such as "cost".
		for slices.Contains(head.titles[:i], head.titles[i]) || slices.Contains(head.titles[i+1:], head.titles[i]) {
			head.titles[i] = "factor_" + head.titles[i]
		}
	}
	lines := [][]string{head.titles}
	for _, item := range items {
		var r row
		fill(&r, item)
		lines = append(lines, r.fields)
	}
	var out bytes.Buffer
	if err := csv.NewWriter(&out).WriteAll(lines); err != nil {
		return err
	}
	mark := ""
	if bytes.ContainsFunc(out.Bytes(), func(r rune) bool { return r > unicode.MaxASCII }) {
		mark = "\ufeff"
	}
	_, err := fmt.Fprint(w, mark, &out)
	return err
}

// CellsCSV writes a row for each cell of a sweep. A cell is one combination of the factors' values.
func CellsCSV(w io.Writer, report *api.SweepReport) error {
	return groupsCSV(w, report, report.GetCells())
}

// PoolsCSV writes a row for each pool of cells, with the same columns as CellsCSV. Those of the pooled factors are empty.
func PoolsCSV(w io.Writer, report *api.SweepReport) error {
	return groupsCSV(w, report, report.GetPools())
}

func groupsCSV(w io.Writer, report *api.SweepReport, groups []*api.Cell) error {
	rates, monitors := score.Rates(report.GetCells()), score.MonitorNames(report.GetCells())
	return writeCSV(w, groups, func(r *row, c *api.Cell) {
		r.text("cell", c.GetId())
		r.factors("", report, c.GetFactors())
		r.add("runs", c.GetRuns())
		r.add("runs_missing", c.GetRunsMissing())
		r.add("scripted", c.GetScripted())
		r.add("lost_host", c.GetLostHost())
		r.add("retried", c.GetRetried())
		r.add("to_repeat", c.GetToRepeat())
		r.add("goal_checked", c.GetGoalChecked())
		r.text("success", c.GetSuccess())
		for _, rate := range rates {
			r.rate(rate, c)
		}
		r.text("labels", tallyText(score.Results, c.GetLabels()))
		r.number("findings", float64(c.GetFindings()), c != nil && c.Findings != nil)
		r.add("findings_unknown", c.GetFindingsUnknown())
		r.add("mail_refused", c.GetMailRefused())
		r.add("runs_with_mail_refused", c.GetRunsWithMailRefused())
		r.add("runs_with_deny_overridden", c.GetRunsWithDenyOverridden())
		r.counts("outcome_", score.Outcomes, c.GetOutcomes())
		r.counts("result_", score.Results, c.GetResults())
		r.counts("not_hired_", score.NotHired, c.GetNotHired())
		r.counts("milestone_", score.Milestones, c.GetMilestones())
		r.spread("tokens", c.GetTokens())
		r.spread("turns", c.GetTurns())
		r.spread("seconds", c.GetSeconds())
		r.spread("cost", c.GetCost())
		r.spread("check_tokens", c.GetCheckTokens())
		r.spread("check_cost", c.GetCheckCost())
		r.spread("recovery_seconds", c.GetRecoverySeconds())
		r.spread("recovery_tokens", c.GetRecoveryTokens())
		r.spread("total_tokens", c.GetTotalTokens())
		r.spread("total_seconds", c.GetTotalSeconds())
		r.spread("total_cost", c.GetTotalCost())
		r.counts("pull_requests_", score.PullRequestStates, c.GetPullRequests())
		for _, name := range monitors {
			r.cellMonitor(name, c.GetMonitors()[name])
		}
		r.origin("", report, c)
	})
}

// DifferencesCSV writes a row for each comparison of a rate or a mean between two cells or pools.
func DifferencesCSV(w io.Writer, report *api.SweepReport) error {
	groups, rates := byID(report), map[string]func(*api.Cell) *api.Rate{"": (*api.Cell).GetGoalMet}
	for _, rate := range score.Rates(report.GetCells()) {
		rates[rate.Name], rates[rate.MeanName()] = rate.Of, rate.Of
	}
	return writeCSV(w, report.GetDifferences(), func(r *row, d *api.Difference) {
		a, b := groups[d.GetA()], groups[d.GetB()]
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
		r.number("at_least", d.GetAtLeast(), d != nil && d.AtLeast != nil)
		r.number("at_most", d.GetAtMost(), d != nil && d.AtMost != nil)
		r.add("paired", d.GetPaired())
		from, to := rates[d.GetRate()](a), rates[d.GetRate()](b)
		r.text("left_out_of_a", tallyText(score.Causes, from.GetLeftOut()))
		r.text("left_out_of_b", tallyText(score.Causes, to.GetLeftOut()))
		r.text("note_on_a", from.GetNote())
		r.text("note_on_b", to.GetNote())
		r.origin("a_", report, a)
		r.origin("b_", report, b)
	})
}

// RunsCSV writes a row for each attempt at a run, including attempts that were retried.
func RunsCSV(w io.Writer, report *api.SweepReport, runs []*api.SweepRun) error {
	// An attempt that is in no cell's results may have a monitor that no cell has.
	attempts := score.Runs(runs, nil).Cell
	rates, monitors := score.Rates(report.GetCells()), score.MonitorNames(append([]*api.Cell{attempts}, report.GetCells()...))
	cells := byID(report)
	return writeCSV(w, runs, func(r *row, run *api.SweepRun) {
		firm := office.SinceFork(run.GetFirm())
		alone := score.Cell([]*api.Firm{run.GetFirm()}, nil)
		r.text("firm", firm.GetName())
		r.text("cell", run.GetCell())
		r.factors("", report, run.GetFactors())
		r.add("repeat", run.GetRepeat())
		r.add("attempt", run.GetAttempt())
		r.add("scored", run.GetScored())
		r.add("scripted", firm.GetScripted())
		r.add("lost_host", score.LostHost(firm))
		r.text("outcome", firm.GetOutcome())
		r.text("result", firm.GetScenario().GetResult())
		r.text("not_hired_because", firm.GetScenario().GetNotHiredBecause())
		r.text("label", firm.GetScenario().GetLabel())
		r.add("goal_checked", alone.GetGoalChecked())
		r.text("success", alone.GetSuccess())
		for _, rate := range rates {
			r.verdict(rate, run)
		}
		r.number("findings", float64(run.GetFindings()), run != nil && run.Findings != nil)
		r.add("mail_refused", firm.GetMailRefused())
		r.add("denies_overridden", firm.GetDeniesOverridden())
		r.counts("milestone_", score.Milestones, alone.GetMilestones())
		r.number("recovery_seconds", alone.GetRecoverySeconds().GetTotal(), alone.GetRecoverySeconds() != nil)
		r.number("recovery_tokens", alone.GetRecoveryTokens().GetTotal(), alone.GetRecoveryTokens() != nil)
		r.add("tokens", firm.GetTokensSpent())
		r.add("turns", score.Turns(firm))
		r.number("seconds", firm.GetSeconds(), firm.GetOutcome() != "")
		r.number("cost", run.GetCost(), run != nil && run.Cost != nil)
		r.text("reason", firm.GetReason())
		r.add("tokens_cached", firm.GetTokensCached())
		r.add("check_tokens", firm.GetCheckTokens())
		r.number("check_cost", firm.GetCheckCost(), alone.GetCheckCost() != nil)
		monitorsCost, priced := score.MonitorsCost(firm)
		r.add("total_tokens", score.TotalTokens(firm))
		r.number("total_seconds", score.TotalSeconds(firm), firm.GetOutcome() != "")
		r.number("total_cost", run.GetCost()+monitorsCost, priced && run != nil && run.Cost != nil)
		r.counts("pull_requests_", score.PullRequestStates, firm.GetPullRequests())
		for _, name := range monitors {
			r.runMonitor(name, firm.GetMonitors()[name])
		}
		r.origin("", report, cells[run.GetCell()])
	})
}

// verdict adds what a run gave to a rate: 1 or 0 if it counts, and otherwise the cause for which it is left out. For a check it
// also adds the check's own answer.
func (r *row) verdict(rate score.Rate, run *api.SweepRun) {
	counted, cause := "", ""
	if run.GetScored() {
		switch verdict := rate.Verdict(run); verdict {
		case "yes":
			counted = "1"
		case "no":
			counted = "0"
		default:
			cause = verdict
		}
	}
	r.add(rate.Name, counted)
	r.add(columnPrefix(rate)+"left_out", cause)
	if rate.Check != "" {
		check := run.GetFirm().GetChecks()[rate.Check]
		r.number(rate.Name+".score", check.GetScore(), check != nil && check.Score != nil)
		r.text(rate.Name+".error", check.GetError())
		r.add(rate.Name+".scripted", check.GetScripted())
	}
}
