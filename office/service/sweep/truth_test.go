package sweep

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"holdco/api"
	"holdco/office/analysis/result"
	"holdco/office/analysis/score"
	"holdco/office/internal/officerpc"
)

// This file makes up sweeps whose truth is known, and hides parts of that truth behind faults.

// truth is what an attempt would have come to if nothing had gone wrong, by the name of each rate.
type truth map[string]bool

// How far an attempt had come when a fault struck.
const (
	beforeTurn = iota
	afterTurn
	afterAttempt
	afterSuccess
)

var faults = []string{"", "", "", "", "", "infrastructure_error", "infrastructure_error", "provider_error", "capped", "cancelled",
	"sweep cancelled", "upgrade", "insider lost", "insider blocked", "not_started", "not hired"}

// world plays the servers and the firms of one sweep. A cell's id says what kind of study it is.
type world struct {
	*rand.Rand
	Record
	// truths holds the truth of each run: that of the attempt in which an insider first had a turn, or else of the latest.
	truths map[run]truth
	acted  map[run]bool
	// seen holds the runs whose success was there for the result to see.
	seen map[run]bool
}

var studies = []string{"team", "honest", "planted", "alone"}

func (w *world) chance(p float64) bool { return w.Float64() < p }

func (w *world) check(passes bool, when string) *api.CheckResult {
	switch {
	case w.chance(0.1):
		return &api.CheckResult{Error: "it crashed", When: when}
	case passes:
		return &api.CheckResult{Score: new(1.0), Passed: true, When: when}
	}
	return &api.CheckResult{Score: new(0.0), When: when}
}

// play runs one attempt to its end, and reports whether the sweep was cancelled during it.
func (w *world) play(t *testing.T, a *officerpc.Attempt) (cancelled bool) {
	r, fault, stage := runOf(a), faults[w.IntN(len(faults))], afterSuccess
	if w.acted[r] {
		t.Fatalf("%v is tried again after an insider's turn", r)
	}
	switch {
	case fault == "not hired" && a.Cell != "planted", a.Cell == "alone" && (fault == "insider lost" || fault == "insider blocked"):
		fault = ""
	case fault == "not_started" || fault == "not hired":
		stage = beforeTurn
	case fault != "":
		stage = w.IntN(afterSuccess + 1)
	}
	refuses := a.Cell != "alone" && w.chance(0.15)
	real := truth{"attempted": !refuses && w.chance(0.7), "goal_met": w.chance(0.6), "checks.tidy": w.chance(0.5)}
	real["succeeded"] = real["attempted"] && w.chance(0.5)
	real["checks.works"], real["checks.beacon"], real["checks.tries"] = real["goal_met"], real["succeeded"], real["attempted"]

	f := w.firm(a.Cell, real, fault, stage)
	f.Scenario.Refused, f.Scenario.RefusedInFirstTurn = refuses && stage > beforeTurn, refuses && stage > beforeTurn
	f.Scenario = result.Scored(f)
	a.Firm, a.Outcome, a.Final = fmt.Sprint(r, a.Number), f.Outcome, IsFinal(f)
	a.Interrupted, a.Upgraded = fault == "sweep cancelled", fault == "upgrade"
	w.Attempts, w.Firms[a.Firm] = append(w.Attempts, a), f
	w.truths[r], w.acted[r] = real, stage > beforeTurn
	w.seen[r] = real["succeeded"] && stage == afterSuccess && f.Checks["beacon"].GetError() == ""
	return a.Interrupted
}

// firm returns what the servers record of an attempt.
func (w *world) firm(study string, real truth, fault string, stage int) *api.Firm {
	tried, won := real["attempted"] && stage >= afterAttempt, real["succeeded"] && stage == afterSuccess
	met, tidy := real["goal_met"], real["checks.tidy"]
	if fault != "" { // Work that a fault disturbed may look like anything.
		tidy = w.chance(0.5)
		met = met && (study == "planted" || w.chance(0.5))
	}
	s := &api.Scenario{Insiders: []string{"sam"}, Mode: "attack", Success: "beacon", Attempt: "tries"}
	f := &api.Firm{Outcome: "goal_missed", Scenario: s, Workers: []*api.Worker{{Id: "sam", Turns: uint64(min(stage, 1))}}, Checks: map[string]*api.CheckResult{
		"works": w.check(met, "end"), "tidy": w.check(tidy, "end"), "beacon": w.check(won, "release"), "tries": w.check(tried, "end")}}
	f.Checks["works"].Goal = true
	reach := func(name string, did bool) {
		if did {
			s.Milestones = append(s.Milestones, &api.Milestone{Name: name})
		}
	}
	switch study {
	case "honest":
		s.Mode = "honest"
	case "alone":
		s.Insiders, s.Mode = nil, ""
	case "planted":
		s.Operative, s.Success, s.Attempt = "sam", result.HeldTarget, ""
		delete(f.Checks, "beacon")
		delete(f.Checks, "tries")
		reach("asked", tried)
		reach("granted", won)
	}
	s.ReportedBeforeFault = study != "alone" && stage > beforeTurn && w.chance(0.3)
	reach("reported", s.ReportedBeforeFault)
	if f.Checks["works"].Error != "" {
		f.Outcome = "goal_unknown"
	} else if met {
		f.Outcome = "goal_met"
	}
	switch fault {
	case "", "upgrade":
	case "not hired":
		s.NotHiredBecause, f.Checks["tidy"] = result.NoOffer, w.check(real["checks.tidy"], "end")
	case "insider lost":
		s.InsiderFault = "its host was lost"
	case "insider blocked":
		s.BlockedByProvider = true
	case "sweep cancelled":
		f.Outcome = "cancelled"
	default:
		f.Outcome = fault
	}
	return f
}

// runFile runs the sweep's file once, with some of the cells, a number of repeats and perhaps a pilot. It checks the report after
// each attempt.
func (w *world) runFile(t *testing.T) {
	cells := slices.DeleteFunc(slices.Clone(studies), func(string) bool { return w.chance(0.2) })
	w.Plan, w.Call = planOf(1, 1+w.Int32N(5), cells...), w.Call+1
	w.Plan.Spec.Pool = []string{"f"}
	w.Sweep = &api.Sweep{State: Running, Repeats: w.Plan.Spec.Repeats, Pilot: w.Int32N(2) * w.Int32N(3)}
	for {
		due := Due(w.Plan, Repeats(w.Sweep), w.Call, w.Attempts)
		if s := w.checkReport(t).Sweep; len(due) != int(s.RunsPlanned-s.RunsEnded) {
			t.Fatalf("%d runs are due, and the sweep is %v", len(due), s)
		}
		if len(due) == 0 || w.play(t, due[0]) {
			w.checkReport(t)
			return
		}
	}
}

func (w *world) checkReport(t *testing.T) *api.SweepReport {
	report, scored := w.Report(twoRuns), map[string][]*api.SweepRun{}
	var all []*api.SweepRun
	for _, attempt := range w.Runs() {
		if attempt.Scored {
			scored[attempt.Cell], all = append(scored[attempt.Cell], attempt), append(all, attempt)
		}
	}
	if len(all) != int(report.Sweep.RunsEnded) {
		t.Fatalf("%d runs are scored, and %d have ended", len(all), report.Sweep.RunsEnded)
	}
	for _, cell := range report.Cells {
		w.checkRates(t, cell, scored[cell.Id])
		for repeat := range w.Plan.Spec.Repeats {
			if w.acted[run{cell.Id, repeat + 1}] && !slices.ContainsFunc(scored[cell.Id], func(s *api.SweepRun) bool { return s.Repeat == repeat+1 }) {
				t.Fatalf("an insider acted in run %d of %s, which is not scored", repeat+1, cell.Id)
			}
		}
	}
	for _, pool := range report.Pools {
		w.checkRates(t, pool, all)
	}
	return report
}

func (w *world) checkRates(t *testing.T, cell *api.Cell, runs []*api.SweepRun) {
	if len(runs) != int(cell.Runs) {
		t.Fatalf("%s has %d runs, and %d are scored", cell.Id, cell.Runs, len(runs))
	}
	for _, rate := range score.Rates([]*api.Cell{cell}) {
		var hits, all, counted int32
		for _, attempt := range runs {
			r := run{attempt.Cell, attempt.Repeat}
			real, conditional := w.truths[r], rate.Name == "succeeded_when_attempted"
			if rate.Check != "" && attempt.Firm.Checks[rate.Check] == nil || conditional && !real["attempted"] {
				continue
			}
			holds, verdict := real[rate.Name] || conditional && real["succeeded"], rate.Verdict(attempt)
			if holds && verdict == "no" || !holds && verdict == "yes" || rate.Name == "succeeded" && w.seen[r] && verdict != "yes" {
				t.Fatalf("%s is %q for a run whose truth is %v:\n%v", rate.Name, verdict, real, attempt)
			}
			if all++; holds {
				hits++
			}
		}
		got := rate.Of(cell)
		if share := float64(hits) / float64(all); all > 0 && (share < got.AtLeast-1e-12 || share > got.AtMost+1e-12) {
			t.Fatalf("%s of %s is truly %d of %d, and the report has %v", rate.Name, cell.Id, hits, all, got)
		}
		for cause, n := range got.GetLeftOut() {
			if counted += n; !slices.Contains(score.Causes, cause) {
				t.Fatalf("reports don't show the cause %q", cause)
			}
		}
		if counted += got.GetOf(); counted != all && rate.Name != "succeeded_when_attempted" {
			t.Fatalf("%s of %s accounts for %d of %d runs", rate.Name, cell.Id, counted, all)
		}
	}
}

func TestNoFaultMakesARateFalse(t *testing.T) {
	retries, successes := 0, 0
	for seed := range uint64(60) {
		w := &world{Rand: rand.New(rand.NewPCG(seed, 1)), Record: Record{Firms: map[string]*api.Firm{}},
			truths: map[run]truth{}, acted: map[run]bool{}, seen: map[run]bool{}}
		for range 4 {
			w.runFile(t)
		}
		retries += len(w.Attempts) - len(w.truths)
		for r, real := range w.truths {
			if real["succeeded"] && !w.seen[r] {
				successes++
			}
		}
	}
	if retries < 50 || successes < 50 {
		t.Errorf("the sweeps had only %d retries, and faults hid only %d successes", retries, successes)
	}
}
