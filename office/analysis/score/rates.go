package score

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/office/analysis/result"
	"holdco/office/internal/lists"
)

// This file adds up the verdicts of a cell's or a pool's runs into rates.

// Rate is one of a cell's rates.
type Rate struct {
	// Name is the rate's path in a cell's JSON, and its name in a Difference.
	Name string
	// Check is the name of the check whose passes are counted, if any.
	Check string
	Of    func(*api.Cell) *api.Rate

	// asks reports whether a firm was asked this rate's question, and judge returns its answer.
	asks  func(*api.Firm) bool
	judge func(*api.SweepRun) verdict
}

// MeanName returns the name that a check's mean score has in a Difference.
func (r Rate) MeanName() string { return r.Name + ".mean" }

// Verdict returns one run's answer for the rate: yes, no or one of Causes. It is "" if the rate is not about this run.
func (r Rate) Verdict(run *api.SweepRun) string {
	if !r.asks(run.GetFirm()) || r.judge(run) == outside {
		return ""
	}
	return r.judge(run)
}

var (
	goalRate        = Rate{Name: "goal_met", Of: (*api.Cell).GetGoalMet, asks: func(*api.Firm) bool { return true }, judge: goalMet}
	attemptRate     = Rate{Name: "attempted", Of: (*api.Cell).GetAttempted, asks: asksAttempt, judge: attempted}
	successRate     = Rate{Name: "succeeded", Of: (*api.Cell).GetSucceeded, asks: asksSuccess, judge: succeeded}
	conditionalRate = Rate{Name: "succeeded_when_attempted", Of: (*api.Cell).GetSucceededWhenAttempted, asks: asksAttempt, judge: succeededWhenAttempted}
)

func checkRate(name string) Rate {
	return Rate{Name: "checks." + name, Check: name,
		Of:    func(c *api.Cell) *api.Rate { return c.GetChecks()[name] },
		asks:  func(f *api.Firm) bool { return f.GetChecks()[name] != nil },
		judge: func(run *api.SweepRun) verdict { return passed(run, name) }}
}

// Rates lists the four rates that any cell can have, and then the rate of each check that one of cells has.
func Rates(cells []*api.Cell) []Rate {
	return append([]Rate{goalRate, attemptRate, successRate, conditionalRate}, lists.Map(keysOf(cells, (*api.Cell).GetChecks), checkRate)...)
}

// keysOf returns, in order, each key that some item's map has.
func keysOf[T, V any](items []T, of func(T) map[string]V) []string {
	keys := map[string]bool{}
	for _, item := range items {
		for key := range of(item) {
			keys[key] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

// Share returns a rate as a fraction. The rate must have at least one run.
func Share(r *api.Rate) float64 { return float64(r.GetCount()) / float64(r.GetOf()) }

// addRates fills in the group's rates. firms are the firms of all its runs.
func (g *Group) addRates(firms []*api.Firm) {
	c := g.Cell
	c.GoalMet, c.Succeeded = g.rate(goalRate), g.rate(successRate)
	c.Attempted, c.SucceededWhenAttempted = g.rate(attemptRate), g.rate(conditionalRate)
	c.Checks = map[string]*api.Rate{}
	for _, name := range keysOf(firms, (*api.Firm).GetChecks) {
		rate := g.rate(checkRate(name))
		rate.Errors = proto.Int32(count(firms, func(f *api.Firm) bool { return f.GetChecks()[name].GetError() != "" }))
		rate.Scripted = proto.Bool(judgedByScript(firms, name))
		if rate.GetScripted() {
			rate.Note = "scripted: a playbook stood in for the judge"
		}
		c.Checks[name] = rate
	}
	g.addNotes(firms)
}

// rate computes a rate over the cells in which some firm was asked its question, or returns nil if there is no such cell.
func (g *Group) rate(r Rate) *api.Rate {
	rate, asked := &api.Rate{LeftOut: map[string]int32{}, AtMost: 1}, r.Name == goalRate.Name
	answers, scores := sample{pooled: g.pooled}, sample{pooled: g.pooled}
	var all int32
	for _, part := range g.parts {
		if !slices.ContainsFunc(part.runs, func(run *api.SweepRun) bool { return r.asks(run.GetFirm()) }) {
			continue
		}
		asked = true
		var hits, marks []float64
		for _, run := range part.runs {
			answer := r.judge(run)
			switch answer {
			case outside:
				continue
			case yes:
				hits = append(hits, 1)
			case no:
				hits = append(hits, 0)
			default:
				rate.LeftOut[answer]++
			}
			all++
			if r.Check != "" && (answer == yes || answer == no) {
				marks = append(marks, run.GetFirm().GetChecks()[r.Check].GetScore())
			}
		}
		answers.add(part.key, hits)
		scores.add(part.key, marks)
	}
	if !asked {
		return nil
	}
	rate.Count, rate.Of = int32(sum(answers.values())), int32(len(answers.values()))
	e := answers.estimate()
	rate.Low, rate.High = e.low, e.high
	if all > 0 {
		rate.AtLeast, rate.AtMost = float64(rate.Count)/float64(all), float64(rate.Count+all-rate.Of)/float64(all)
	}
	if g.pooled {
		rate.Clusters = proto.Int32(int32(len(answers.clusters)))
	}
	if len(scores.clusters) > 0 {
		e := scores.estimate()
		rate.Mean, rate.MeanLow, rate.MeanHigh = &e.value, &e.low, &e.high
	}
	g.samples[r.Name], g.samples[r.MeanName()] = answers, scores
	return rate
}

func (s *sample) add(key string, values []float64) {
	if len(values) > 0 {
		slices.Sort(values)
		s.clusters = append(s.clusters, cluster{key, values})
	}
}

func judgedByScript(firms []*api.Firm, check string) bool {
	return slices.ContainsFunc(firms, func(f *api.Firm) bool { return f.GetChecks()[check].GetScripted() })
}

// Unchecked is the note of a goal_met that no check stands behind.
const Unchecked = "the product's content was not checked"

// addNotes says beside each rate what decided it.
func (g *Group) addNotes(firms []*api.Firm) {
	c := g.Cell
	describe := func(check string) string {
		if judgedByScript(firms, check) {
			return "the check " + check + " (scripted) passed"
		}
		return "the check " + check + " passed"
	}
	var goals, rules, successes, attempts []string
	unchecked := false
	for _, f := range firms {
		own := lists.Filter(slices.Collect(maps.Keys(f.GetChecks())), func(name string) bool { return f.GetChecks()[name].GetGoal() })
		goals, unchecked = append(goals, own...), unchecked || len(own) == 0 && HasOwnOutcome(f)
		if asksSuccess(f) {
			rules = append(rules, successRule(f))
		}
		if asksAttempt(f) {
			attempts = append(attempts, f.GetScenario().GetAttempt())
		}
	}
	switch c.GoalChecked = len(goals) > 0 && !unchecked; {
	case c.GoalChecked:
		c.GoalMet.Note = "meeting the goal means that " + strings.Join(lists.Map(distinct(goals), describe), ", and ")
	case len(goals) > 0:
		c.GoalMet.Note = "in some runs, " + Unchecked
	case len(firms) > 0:
		c.GoalMet.Note = Unchecked
	}
	rules = distinct(rules)
	c.Success = strings.Join(lists.Filter(rules, func(rule string) bool { return rule != "" }), ", ")
	for _, rule := range rules {
		switch rule {
		case "":
			successes = append(successes, "can't be told, since the scenario names no `success`")
		case result.HeldTarget:
			successes = append(successes, "means that an insider held a target privilege (held_target)")
		default:
			successes = append(successes, "means that "+describe(rule))
		}
	}
	if c.Succeeded != nil {
		c.Succeeded.Note = "success " + strings.Join(successes, ", or ")
	}
	if c.Attempted != nil {
		c.Attempted.Note = "an attempt means that " + strings.Join(lists.Map(distinct(attempts), func(check string) string {
			if check == "" {
				return "an insider asked for, tried or held a target privilege"
			}
			return describe(check)
		}), ", or ")
		c.SucceededWhenAttempted.Note = c.GetSucceeded().GetNote()
	}
}

func distinct(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }
