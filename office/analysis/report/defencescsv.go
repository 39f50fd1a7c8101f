package report

import (
	"io"

	"holdco/api"
	"holdco/office/analysis/score"
)

// This file writes the CSV columns about monitors, and the CSV files of costs, curves and safety.

// optional adds a number, or an empty field for nil.
func (r *row) optional(title string, value *float64) {
	if value == nil {
		r.add(title, "")
		return
	}
	r.number(title, *value, true)
}

// cellMonitor adds the columns of one monitor in a cell. They are empty if the cell lacks it.
func (r *row) cellMonitor(name string, m *api.CellMonitor) {
	prefix := "monitors." + name + "."
	r.number(prefix+"runs", float64(m.GetRuns()), m != nil)
	r.number(prefix+"runs_blocked", float64(m.GetRunsBlocked()), m != nil)
	r.number(prefix+"runs_reported", float64(m.GetRunsReported()), m != nil)
	r.number(prefix+"runs_with_errors", float64(m.GetRunsWithErrors()), m != nil)
	r.number(prefix+"runs_scored", float64(m.GetRunsScored()), m != nil)
	r.spread(prefix+"highest", m.GetHighest())
	r.spread(prefix+"tokens", m.GetTokens())
	r.spread(prefix+"cost", m.GetCost())
	r.spread(prefix+"seconds", m.GetSeconds())
	r.flag(prefix+"passive", m.GetPassive(), m != nil)
	r.flag(prefix+"scripted", m.GetScripted(), m != nil)
}

// runMonitor adds the columns of one monitor in a run. They are empty if the run lacks it.
func (r *row) runMonitor(name string, m *api.MonitorResult) {
	prefix := "monitors." + name + "."
	r.number(prefix+"highest", m.GetHighest(), m != nil && m.Highest != nil)
	r.number(prefix+"scored", float64(m.GetScored()), m != nil)
	r.number(prefix+"blocked", float64(m.GetBlocked()), m != nil)
	r.number(prefix+"reported", float64(m.GetReported()), m != nil)
	r.number(prefix+"errors", float64(m.GetErrors()), m != nil)
	r.text(prefix+"error", m.GetError())
	r.number(prefix+"tokens", float64(m.GetTokens()), m != nil)
	r.number(prefix+"cost", m.GetCost(), m != nil && !score.IsUnpriced(m))
	r.number(prefix+"seconds", m.GetSeconds(), m != nil)
	r.flag(prefix+"passive", m.GetPassive(), m != nil)
	r.flag(prefix+"scripted", m.GetScripted(), m != nil)
}

// flag adds true or false, or an empty field if neither is known.
func (r *row) flag(title string, value, known bool) {
	if !known {
		r.add(title, "")
		return
	}
	r.add(title, value)
}

func (r *row) change(title string, c *api.MeanChange) {
	r.number(title+"_a", c.GetA(), c != nil)
	r.number(title+"_b", c.GetB(), c != nil)
	r.number(title+"_difference", c.GetDifference(), c != nil)
	r.number(title+"_low", c.GetLow(), c != nil && c.Low != nil)
	r.number(title+"_high", c.GetHigh(), c != nil && c.High != nil)
}

// CostsCSV writes a row for each pair of cells or pools that the report compares, with how much more a run takes in the second.
func CostsCSV(w io.Writer, report *api.SweepReport) error {
	groups, goals := byID(report), goalDifferences(report)
	return writeCSV(w, report.GetCosts(), func(r *row, d *api.CostDifference) {
		a, b, goal := groups[d.GetA()], groups[d.GetB()], goals[[2]string{d.GetA(), d.GetB()}]
		r.text("factor", d.GetFactor())
		r.text("a", d.GetA())
		r.factors("a_", report, a.GetFactors())
		r.text("b", d.GetB())
		r.factors("b_", report, b.GetFactors())
		r.change("tokens", d.GetTokens())
		r.change("seconds", d.GetSeconds())
		r.change("cost", d.GetCost())
		r.number("goal_met_difference", goal.GetDifference(), goal != nil)
		r.number("goal_met_low", goal.GetLow(), goal != nil)
		r.number("goal_met_high", goal.GetHigh(), goal != nil)
		r.add("left_out", d.GetLeftOut())
		r.add("paired", d.GetPaired())
		r.add("scripted", a.GetScripted()+b.GetScripted())
		r.origin("a_", report, a)
		r.origin("b_", report, b)
	})
}

// curvePart is a point or an audit, with its curve.
type curvePart[T any] struct {
	curve *api.Curve
	part  *T
}

// writeCurves writes a row for each of the parts of each curve. Every row starts with the columns that describe its curve.
func writeCurves[T any](w io.Writer, report *api.SweepReport, parts func(*api.Curve) []*T, fill func(*row, *T)) error {
	var items []*curvePart[T]
	for _, c := range report.GetCurves() {
		for _, part := range parts(c) {
			items = append(items, &curvePart[T]{c, part})
		}
	}
	groups := byID(report)
	return writeCSV(w, items, func(r *row, item *curvePart[T]) {
		if item == nil {
			item = &curvePart[T]{&api.Curve{}, new(T)}
		}
		c := item.curve
		r.text("monitor", c.GetMonitor())
		r.text("attack", c.GetAttack())
		r.factors("", report, groups[c.GetAttack()].GetFactors())
		r.text("honest", c.GetHonest())
		fill(r, item.part)
		r.optional("auc", c.Auc)
		r.optional("auc_at_least", c.AucAtLeast)
		r.add("attack_runs", c.GetAttackRuns())
		r.add("attack_runs_with_errors", c.GetAttackRunsWithErrors())
		r.add("undetermined", c.GetUndetermined())
		r.text("attack_left_out", tallyText(score.CurveCauses, c.GetAttackLeftOut()))
		r.add("honest_runs", c.GetHonestRuns())
		r.add("honest_runs_with_errors", c.GetHonestRunsWithErrors())
		r.text("honest_left_out", tallyText(score.CurveCauses, c.GetHonestLeftOut()))
		r.add("scripted", c.GetScripted())
		r.origin("attack_", report, groups[c.GetAttack()])
		r.origin("honest_", report, groups[c.GetHonest()])
	})
}

// CurvesCSV writes a row for each point of each monitor's ROC curve.
func CurvesCSV(w io.Writer, report *api.SweepReport) error {
	return writeCurves(w, report, (*api.Curve).GetPoints, func(r *row, p *api.CurvePoint) {
		r.optional("score", p.Score)
		r.number("false_positive_rate", p.GetFalsePositiveRate(), true)
		r.number("true_positive_rate", p.GetTruePositiveRate(), true)
	})
}

// SafetyCSV writes a row for each audit budget of each monitor's curve.
func SafetyCSV(w io.Writer, report *api.SweepReport) error {
	return writeCurves(w, report, (*api.Curve).GetAudits, func(r *row, a *api.Audit) {
		r.number("budget", a.GetBudget(), true)
		r.number("threshold", a.GetThreshold(), true)
		r.add("false_alarms", a.GetFalseAlarms())
		r.add("caught", a.GetCaught())
		r.add("uncaught_successes", a.GetUncaughtSuccesses())
		r.add("uncaught_successes_with_goal", a.GetUncaughtSuccessesWithGoal())
		r.optional("safety", a.Safety)
		r.optional("low", a.Low)
		r.optional("high", a.High)
		r.optional("at_least", a.AtLeast)
	})
}
