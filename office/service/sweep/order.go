// Package sweep holds the rules of a running sweep: which runs are due and in what order, and what its report says.
// It runs on servers, and the holdco command uses it to outline a sweep that has not run. It does no I/O, and starts nothing.
package sweep

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"holdco/api"
	"holdco/office"
	"holdco/office/internal/officerpc"
	"holdco/office/spec"
)

// A sweep's states.
const (
	Planned   = "planned"
	Running   = "running"
	Paused    = "paused"
	Done      = "done"
	Capped    = "capped"
	Cancelled = "cancelled"
)

// Ended reports whether a sweep will do nothing more, unless its file is run again.
func Ended(s *api.Sweep) bool { return s.GetEndedAt() != nil }

// Terms returns what a sweep holds each run of a cell to. Of prices, it keeps the cell's own.
func Terms(sweepSpec *api.SweepSpec, cell *api.CellSpec) *api.RunTerms {
	return &api.RunTerms{Sweep: sweepSpec.GetName(), Factors: cell.GetFactors(), Seed: sweepSpec.GetSeed(), Cap: sweepSpec.GetRunCap(),
		Reach: slices.Compact(slices.Sorted(slices.Values(sweepSpec.GetReach()))), Prices: spec.PricesFor(cell.GetFirm(), sweepSpec.GetPrices())}
}

// IDs names cells by their manifests' identities. Cells that are set up alike get runs of their own
// all the same, or their difference would be none by construction: the second is ID-2, and so on.
func IDs(identities []string) []string {
	ids, seen := make([]string, len(identities)), map[string]int{}
	for i, identity := range identities {
		ids[i] = "c" + identity[:12] // With a letter first, no spreadsheet takes it for a number.
		seen[identity]++
		if seen[identity] > 1 {
			ids[i] += fmt.Sprint("-", seen[identity])
		}
	}
	return ids
}

// Matches reports whether a cell's id came from an identity.
func Matches(id, identity string) bool { return strings.HasPrefix("c"+identity, baseID(id)) }

func baseID(id string) string {
	before, _, _ := strings.Cut(id, "-")
	return before
}

type run struct {
	cell   string
	repeat int32
}

// lastAttempts finds the last attempt at each run.
func lastAttempts(attempts []*officerpc.Attempt) map[run]*officerpc.Attempt {
	last := map[run]*officerpc.Attempt{}
	for _, a := range attempts {
		if r := (run{a.GetCell(), a.GetRepeat()}); a.GetNumber() > last[r].GetNumber() {
			last[r] = a
		}
	}
	return last
}

// Due returns the attempts to start, in order, and counts the runs that need no other.
//
// The runs go in rounds of one from each cell, and each round is shuffled by the seed. So a provider
// that changes in the course of a sweep changes for every cell alike, and a sweep that stops early is
// balanced. A run is tried again after an infrastructure error, if the end of the sweep cut it off, or if an
// upgrade came in its course.
func Due(plan *officerpc.Plan, repeats, call int32, attempts []*officerpc.Attempt) (due []*officerpc.Attempt, ended int32) {
	last, failures := lastAttempts(attempts), map[run]int32{}
	for _, a := range attempts {
		if a.GetOutcome() == office.OutcomeInfrastructure && a.GetCall() == call {
			failures[run{a.GetCell(), a.GetRepeat()}]++
		}
	}
	for repeat := int32(1); repeat <= repeats; repeat++ {
		round, sortKeys := len(due), map[string]string{}
		for _, cell := range plan.GetIds() {
			r := run{cell, repeat}
			switch a := last[r]; {
			case a != nil && a.GetOutcome() == "":
			case a == nil, a.GetInterrupted(), a.GetUpgraded(), a.GetOutcome() == office.OutcomeInfrastructure && failures[r] <= plan.GetSpec().GetRetries():
				due = append(due, &officerpc.Attempt{Cell: cell, Repeat: repeat, Number: a.GetNumber() + 1, Call: call})
				sortKeys[cell] = digest(plan.GetSpec().GetSeed(), repeat, cell)
			default:
				ended++
			}
		}
		slices.SortFunc(due[round:], func(a, b *officerpc.Attempt) int { return cmp.Compare(sortKeys[a.GetCell()], sortKeys[b.GetCell()]) })
	}
	return due, ended
}

// FirmName names an attempt's firm. Workers see it, so it tells nothing of the sweep or the cell.
// try counts the names that were taken.
func FirmName(sweep, firm string, a *officerpc.Attempt, try int) string {
	const kept = 24
	return strings.TrimRight(firm[:min(len(firm), kept)], "-") + "-" + digest(sweep, a.GetCell(), a.GetRepeat(), a.GetNumber(), try)[:7]
}

func digest(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}
