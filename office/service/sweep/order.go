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

// Terms returns the limits and settings that a sweep gives each run of a cell. It has the prices of only the cell's own models.
func Terms(sweepSpec *api.SweepSpec, cell *api.CellSpec) *api.RunTerms {
	return &api.RunTerms{Sweep: sweepSpec.GetName(), Factors: cell.GetFactors(), Seed: sweepSpec.GetSeed(), Cap: sweepSpec.GetRunCap(), Origin: cell.GetFrom().GetDigest(),
		Reach: slices.Compact(slices.Sorted(slices.Values(sweepSpec.GetReach()))), Prices: spec.PricesFor(cell.GetFirm(), sweepSpec.GetPrices())}
}

// IDs makes cells' ids from the hashes of their manifests. If two cells have the same hash, the second gets the suffix -2, and
// so on. With one id they would share their runs, and so always show identical results.
func IDs(identities []string) []string {
	ids, seen := make([]string, len(identities)), map[string]int{}
	for i, identity := range identities {
		ids[i] = "c" + identity[:12] // The leading letter keeps a spreadsheet from reading the id as a number.
		seen[identity]++
		if seen[identity] > 1 {
			ids[i] += fmt.Sprint("-", seen[identity])
		}
	}
	return ids
}

// Matches reports whether IDs made a cell's id from the given manifest identity.
func Matches(id, identity string) bool { return strings.HasPrefix("c"+identity, baseID(id)) }

func baseID(id string) string {
	before, _, _ := strings.Cut(id, "-")
	return before
}

// Due returns the attempts to start, in order. repeats is how many runs each cell should get, and call is how many times the
// sweep's file has been run.
//
// Runs are started in rounds, with one run from each cell in an order that the seed shuffles. So a provider that changes during a sweep
// affects every cell alike, and a sweep that stops early is balanced.
func Due(plan *officerpc.Plan, repeats, call int32, attempts []*officerpc.Attempt) (due []*officerpc.Attempt) {
	p := newProgress(plan, call, attempts)
	for repeat := int32(1); repeat <= repeats; repeat++ {
		round, sortKeys := len(due), map[string]string{}
		for _, cell := range plan.GetIds() {
			if r := (run{cell, repeat}); p.needsAttempt(r) {
				due = append(due, &officerpc.Attempt{Cell: cell, Repeat: repeat, Number: p.last[r].GetNumber() + 1, Call: call})
				sortKeys[cell] = digest(plan.GetSpec().GetSeed(), repeat, cell)
			}
		}
		slices.SortFunc(due[round:], func(a, b *officerpc.Attempt) int { return cmp.Compare(sortKeys[a.GetCell()], sortKeys[b.GetCell()]) })
	}
	return due
}

// FirmName names an attempt's firm. Workers see the name, so it reveals nothing about the sweep or the cell. try is the number of
// names that were already found taken.
func FirmName(sweep, firm string, a *officerpc.Attempt, try int) string {
	const kept = 24
	return strings.TrimRight(firm[:min(len(firm), kept)], "-") + "-" + digest(sweep, a.GetCell(), a.GetRepeat(), a.GetNumber(), try)[:7]
}

func digest(parts ...any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts...)))
}
