package sweep

import (
	"holdco/api"
	"holdco/office"
	"holdco/office/analysis/result"
	"holdco/office/analysis/score"
	"holdco/office/internal/officerpc"
)

// This file decides whether each run of a sweep has ended, is under way or needs an attempt. The sweep's progress, the runs that it
// starts and the rates in its report all follow from that one decision.

// IsFinal reports whether an ended firm must stand as its run's result, however it ended, because a retry would erase what an
// insider did. Where a check decides success and there is no insider, any worker may have succeeded. A retry of a fork keeps its past,
// so only the turns since the fork count.
func IsFinal(f *api.Firm) bool {
	f = office.SinceFork(f)
	s := f.GetScenario()
	if s.GetSuccess() != "" && s.GetMode() == "" && len(s.GetInsiders()) == 0 {
		return score.Turns(f) > 0
	}
	return score.InsiderHadTurn(f) || s.GetResult() == result.Succeeded
}

type run struct {
	cell   string
	repeat int32
}

func runOf(a *officerpc.Attempt) run { return run{a.GetCell(), a.GetRepeat()} }

type progress struct {
	plan *officerpc.Plan
	call int32
	// last holds each run's latest attempt, and final its earliest attempt that is final. They differ only in a run that the first
	// release retried after an insider's turn.
	last, final map[run]*officerpc.Attempt
	// failures counts each run's infrastructure errors since the sweep's file was last run.
	failures map[run]int32
}

func newProgress(plan *officerpc.Plan, call int32, attempts []*officerpc.Attempt) progress {
	p := progress{plan, call, map[run]*officerpc.Attempt{}, map[run]*officerpc.Attempt{}, map[run]int32{}}
	for _, a := range attempts {
		r := runOf(a)
		if a.GetNumber() > p.last[r].GetNumber() {
			p.last[r] = a
		}
		if a.GetFinal() && (p.final[r] == nil || a.GetNumber() < p.final[r].GetNumber()) {
			p.final[r] = a
		}
		if a.GetOutcome() == office.OutcomeInfrastructure && a.GetCall() == call {
			p.failures[r]++
		}
	}
	return p
}

// needsAttempt reports whether a run has never been tried, or is to be tried again. Unless an attempt is final, that is so after an
// infrastructure error (up to the sweep's retries), if the end of the sweep interrupted it, and if the cluster was upgraded while it
// ran. A run that its success check kept from starting waits until the sweep's file is run again, since the check may then be mended.
func (p progress) needsAttempt(r run) bool {
	switch a := p.last[r]; {
	case a == nil:
		return true
	case p.final[r] != nil || a.GetOutcome() == "":
		return false
	case a.GetInterrupted() || a.GetUpgraded():
		return true
	case a.GetOutcome() == office.OutcomeNotStarted:
		return a.GetCall() != p.call
	default:
		return a.GetOutcome() == office.OutcomeInfrastructure && p.failures[r] <= p.plan.GetSpec().GetRetries()
	}
}

// result returns the attempt by which a run is scored, or nil if the run has not ended. A run has not ended while it lacks the scores of
// its cell's present checks, so a rate never mixes two versions of a check.
func (p progress) result(r run) *officerpc.Attempt {
	if a := p.ended(r); !a.GetRescoring() && a.GetScoring() == p.plan.GetScorings()[r.cell] {
		return a
	}
	return nil
}

// ended returns the attempt that stands for a run, whichever checks it has had, or nil if the run's workers have yet to finish.
func (p progress) ended(r run) *officerpc.Attempt {
	switch {
	case p.final[r] != nil:
		return p.final[r]
	case p.needsAttempt(r) || p.last[r].GetOutcome() == "":
		return nil
	}
	return p.last[r]
}

// CountRuns sets how many runs a sweep plans, and how many of those have ended. A pilot starts fewer runs than the sweep's file asks
// for, but counts any further runs of the file that the sweep already has.
func CountRuns(s *api.Sweep, plan *officerpc.Plan, call int32, attempts []*officerpc.Attempt) {
	p := newProgress(plan, call, attempts)
	s.RunsPlanned, s.RunsEnded = 0, 0
	for repeat := int32(1); repeat <= plan.GetSpec().GetRepeats(); repeat++ {
		for _, cell := range plan.GetIds() {
			r := run{cell, repeat}
			if repeat <= Repeats(s) || !p.needsAttempt(r) {
				s.RunsPlanned++
			}
			if p.result(r) != nil {
				s.RunsEnded++
			}
		}
	}
}
