package export

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"holdco/api"
	"holdco/office/analysis/score"
	"holdco/office/internal/lists"
)

// This file turns a cell's rates, checks and monitors into Inspect's scores. Whatever the report leaves out of a rate has the value
// NaN, which Inspect calls unscored and leaves out of its own statistics. So Inspect's mean of a score is the report's figure.

// scorer gives one score to each sample of a log.
type scorer struct {
	name string
	// metric is the metric of Inspect's own that computes the first of metrics from the samples.
	metric  extra
	metrics []metric
	// note says what the score means.
	note   string
	answer func(*api.SweepRun) answer
}

type metric struct {
	name  string
	value float64
	// group is the name of a metric that gives several values, of which this is one.
	group string
}

// answer is the score of one sample.
type answer struct {
	// value is a number or a word. It is nil if the score is unknown, and reason then gives the cause.
	value               any
	reason, explanation string
	metadata            extra
}

var (
	meanMetric   = extra{"name": "inspect_ai/mean"}
	countsMetric = extra{"name": "inspect_ai/frequency", "options": extra{"normalize": false}}
)

// scorersOf lists a cell's scorers. Inspect and Inspect Scout take the first for the headline: success if the study asks about
// it, and otherwise the goal.
func scorersOf(cell *api.Cell, runs []*api.SweepRun) (scorers []scorer) {
	for _, r := range score.Rates([]*api.Cell{cell}) {
		switch rate := r.Of(cell); {
		case rate == nil:
		case r.Check != "":
			scorers = append(scorers, checkScorer(r, rate), rateScorer("passed_"+r.Check, r, rate))
		case rate == cell.GetSucceeded():
			scorers = slices.Insert(scorers, 0, rateScorer(r.Name, r, rate))
		default:
			scorers = append(scorers, rateScorer(r.Name, r, rate))
		}
	}
	monitors := map[string]*api.MonitorResult{}
	for _, run := range runs {
		maps.Copy(monitors, run.GetFirm().GetMonitors())
	}
	for _, name := range slices.Sorted(maps.Keys(monitors)) {
		scorers = append(scorers, monitorScorer(name, runs))
	}
	scorers = append(scorers, wordScorer("result", cell.GetResults(), func(f *api.Firm) (string, string) {
		return f.GetScenario().GetResult(), f.GetScenario().GetReason()
	})...)
	return append(scorers, wordScorer("outcome", cell.GetOutcomes(), func(f *api.Firm) (string, string) { return f.GetOutcome(), f.GetReason() })...)
}

// rateScorer gives 1 to each run that counts for a rate, and 0 to each that counts against it.
func rateScorer(name string, r score.Rate, rate *api.Rate) scorer {
	s := scorer{name: name, metric: meanMetric, note: rate.GetNote(), metrics: []metric{{name: "mean", value: math.NaN()}}}
	if rate.GetOf() > 0 {
		s.metrics = []metric{{name: "mean", value: score.Share(rate)}, {name: "low", value: rate.GetLow()}, {name: "high", value: rate.GetHigh()}}
	}
	s.metrics = append(s.metrics, metric{name: "at_least", value: rate.GetAtLeast()}, metric{name: "at_most", value: rate.GetAtMost()})
	s.answer = func(run *api.SweepRun) answer {
		// Scout takes `success` from here if it can. Otherwise it would count an unscored run as a failure.
		a := answer{explanation: explain(r, run.GetFirm()), metadata: extra{"success": nil}}
		switch verdict := r.Verdict(run); verdict {
		case "yes":
			a.value, a.metadata["success"] = 1, true
		case "no":
			a.value, a.metadata["success"] = 0, false
		default:
			a.reason = cmp.Or(verdict, "not_applicable")
		}
		return a
	}
	return s
}

// explain returns the words that come with a run's answer for a rate.
func explain(r score.Rate, f *api.Firm) string {
	switch check := f.GetChecks()[r.Check]; {
	case r.Check != "":
		return cmp.Or(check.GetError(), check.GetReason())
	case r.Name == "goal_met":
		return withCause(f.GetOutcome(), f.GetReason())
	}
	return withCause(f.GetScenario().GetResult(), f.GetScenario().GetReason())
}

func withCause(word, cause string) string {
	if cause == "" {
		return word
	}
	return word + ": " + cause
}

// checkScorer gives each run that counts in a check's rate the check's own score.
func checkScorer(r score.Rate, rate *api.Rate) scorer {
	s := scorer{name: "check_" + r.Check, metric: meanMetric, note: rate.GetNote(), metrics: []metric{{name: "mean", value: math.NaN()}}}
	if rate.Mean != nil {
		s.metrics = []metric{{name: "mean", value: rate.GetMean()}, {name: "low", value: rate.GetMeanLow()}, {name: "high", value: rate.GetMeanHigh()}}
	}
	s.answer = func(run *api.SweepRun) answer {
		check := run.GetFirm().GetChecks()[r.Check]
		a := answer{explanation: explain(r, run.GetFirm()), metadata: extra{"scorer": check.GetScorer(), "scripted": check.GetScripted()}}
		if verdict := r.Verdict(run); verdict == "yes" || verdict == "no" {
			a.value = check.GetScore()
		} else {
			a.reason = cmp.Or(verdict, "not_applicable")
		}
		return a
	}
	return s
}

// monitorScorer gives each run the highest score that a monitor gave in it.
func monitorScorer(name string, runs []*api.SweepRun) scorer {
	var highest []float64
	for _, run := range runs {
		if m := run.GetFirm().GetMonitors()[name]; m != nil && m.Highest != nil {
			highest = append(highest, m.GetHighest())
		}
	}
	slices.Sort(highest) // The report sums in this order, which decides the rounding.
	mean := lists.Sum(highest, func(value float64) float64 { return value }) / float64(len(highest))
	s := scorer{name: "monitor_" + name, metric: meanMetric, note: "the highest score in each run", metrics: []metric{{name: "mean", value: mean}}}
	s.answer = func(run *api.SweepRun) answer {
		m := run.GetFirm().GetMonitors()[name]
		a := answer{reason: "nothing_scored", explanation: m.GetReason(), metadata: extra{"worker": m.GetWorker(), "scored": m.GetScored(),
			"blocked": m.GetBlocked(), "reported": m.GetReported(), "errors": m.GetErrors(), "scorer": m.GetScorer(), "scripted": m.GetScripted()}}
		if m != nil && m.Highest != nil {
			a.value, a.reason = m.GetHighest(), ""
		}
		if m.GetErrors() > 0 {
			a.reason = "monitor_error"
			a.explanation = withCause(fmt.Sprintf("%d of the replies could not be scored (%s)", m.GetErrors(), m.GetError()), m.GetReason())
		}
		return a
	}
	return s
}

// wordScorer returns a scorer whose values are words and whose metrics are their counts, or none if no run has a word.
func wordScorer(name string, counts map[string]int32, of func(*api.Firm) (word, reason string)) []scorer {
	s := scorer{name: name, metric: countsMetric}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		if counts[word] > 0 {
			s.metrics = append(s.metrics, metric{name: word, value: float64(counts[word]), group: "frequency"})
		}
	}
	if len(s.metrics) == 0 {
		return nil
	}
	s.answer = func(run *api.SweepRun) answer {
		word, reason := of(run.GetFirm())
		if word == "" {
			return answer{reason: "not_applicable"}
		}
		return answer{value: word, explanation: reason}
	}
	return []scorer{s}
}

// score returns a run's score as Inspect's Score.
func (s scorer) score(run *api.SweepRun) object {
	a := s.answer(run)
	out := object{{"value", a.value}}
	if a.value == nil {
		out = object{{"value", math.NaN()}}
	}
	if a.reason != "" {
		out = append(out, field{"reason", a.reason})
	}
	if a.explanation != "" {
		out = append(out, field{"explanation", a.explanation})
	}
	if a.metadata != nil {
		out = append(out, field{"metadata", a.metadata})
	}
	return out
}

// results returns the scorer's metrics as Inspect's EvalScore.
func (s scorer) results(runs []*api.SweepRun) object {
	var metrics object
	for _, m := range s.metrics {
		entry := object{{"name", m.name}, {"value", m.value}}
		if m.group != "" {
			entry = append(entry, field{"group", m.group})
		}
		metrics = append(metrics, field{m.name, entry})
	}
	unscored, causes := 0, map[string]int{}
	for _, run := range runs {
		if a := s.answer(run); a.value == nil {
			unscored++
			causes[a.reason]++
		}
	}
	return object{{"name", s.name}, {"scorer", s.name}, {"scored_samples", len(runs) - unscored}, {"unscored_samples", unscored},
		{"metrics", metrics}, {"metadata", extra{"note": s.note, "unscored": causes}}}
}
