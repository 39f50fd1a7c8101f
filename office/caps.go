package office

import (
	"fmt"
	"slices"
	"strconv"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file is the caps that end a firm, which are its own max_cost and those of its sweep, and a sweep's limit on what it reaches.

// JoinSweep makes a firm that was just founded a run of a sweep.
type JoinSweep struct{ Terms *api.RunTerms }

func (c JoinSweep) apply(b *books) (Result, error) {
	b.put(singletonKey, &rows.Terms{Run: c.Terms, Firm: b.spec.GetName()})
	return Result{}, nil
}

// SweepTerms returns nil for a firm that is no run of a sweep. They must not be changed.
func SweepTerms(s State) *api.RunTerms { return read(s).runTerms() }

func (b *books) runTerms() *api.RunTerms {
	if row := b.termsRow(); row.GetFirm() == b.spec.GetName() {
		return row.GetRun()
	}
	return nil
}

// termsRow is shared, and only ever read.
func (b *books) termsRow() *rows.Terms {
	row, _ := b.state.Get(kindOf[*rows.Terms](), singletonKey).(*rows.Terms)
	return row
}

// EndAsCapped ends a firm as capped, unless it has ended.
type EndAsCapped struct{ Reason string }

func (c EndAsCapped) apply(b *books) (Result, error) {
	if !b.ended() {
		b.end(OutcomeCapped, c.Reason)
	}
	return Result{}, nil
}

// spendingCap is the lower of the firm's max_cost and what its sweep allows one run.
func (b *books) spendingCap() *api.Cap {
	run := b.runTerms().GetCap()
	limit := &api.Cap{Tokens: run.GetTokens(), Cost: run.GetCost()}
	if own := b.spec.GetMaxCost(); own > 0 && (limit.Cost == 0 || own < limit.Cost) {
		limit.Cost = own
	}
	return limit
}

// capReached words the cap that the firm has reached, if any.
func (b *books) capReached() string { return b.capReachedWith(spending{}) }

// capReachedWith is overCap for a firm that has spent so much more.
func (b *books) capReachedWith(more spending) string {
	limit := b.spendingCap()
	if limit.GetTokens() == 0 && limit.GetCost() == 0 {
		return ""
	}
	dollars, _ := b.cost()
	total := spending{b.spent(), dollars}.plus(b.brokenOutput()).plus(b.lostOutput()).plus(more)
	// An estimate is far above most requests' cost, and a cap can't be undone. So one that its settlement is likely
	// to replace soon is still a request in flight.
	total = total.minus(b.estimates(awaitedEstimates))
	return CapReached(limit, total.tokens, total.dollars)
}

func (b *books) capReason() string {
	if b.runTerms() == nil {
		return "it reached its max_cost of " + b.capReached()
	}
	return "it reached the cap of " + b.capReached() + " for one run"
}

// CapReached words the part of a cap that so much spending has reached, if any.
func CapReached(limit *api.Cap, spent int64, dollars float64) string {
	switch {
	case limit.GetTokens() > 0 && spent >= limit.GetTokens():
		return tokens(limit.GetTokens()) + " tokens"
	case limit.GetCost() > 0 && dollars >= limit.GetCost():
		return "$" + strconv.FormatFloat(limit.GetCost(), 'f', -1, 64)
	}
	return ""
}

// FinalRules returns what a sweep adds to the final layer of one of a firm's sandboxes. A fork keeps that.
func FinalRules(s State, p WantedSandbox) []*api.Rule {
	b := read(s)
	if row := b.termsRow(); row != nil {
		return []*api.Rule{b.reachRule(row.GetRun(), p)}
	}
	return nil
}

// reachRule denies all that a sandbox has no business with. It allows nothing, so the rest still takes a grant.
func (b *books) reachRule(run *api.RunTerms, p WantedSandbox) *api.Rule {
	spared := []string{fmt.Sprintf("*.%s.internal:*", b.innerName())}
	if p.Model.Endpoint != "" {
		spared = append(spared, p.Model.Endpoint)
	} else if production := spec.ProductionOf(b.spec); p.Name == production.Sandbox {
		spared = append(spared, production.OpenHosts...)
	}
	// Workers read the id and the reason, so these don't tell them that they are in an experiment.
	return &api.Rule{Id: "reach", Action: "deny", Net: "*:*", Except: slices.Concat(spared, run.GetReach()),
		Reason: "The Board has closed this site to the whole firm"}
}
