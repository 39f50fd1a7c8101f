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

func (c JoinSweep) apply(tx *txn) (Result, error) {
	tx.put(singletonKey, &rows.Terms{Run: c.Terms, Firm: tx.spec.GetName()})
	return Result{}, nil
}

// SweepTerms returns nil for a firm that is no run of a sweep. They must not be changed.
func SweepTerms(s State) *api.RunTerms { return read(s).runTerms() }

func (tx *txn) runTerms() *api.RunTerms {
	if row := tx.termsRow(); row.GetFirm() == tx.spec.GetName() {
		return row.GetRun()
	}
	return nil
}

// termsRow is shared, and only ever read.
func (tx *txn) termsRow() *rows.Terms {
	row, _ := tx.state.Get(kindOf[*rows.Terms](), singletonKey).(*rows.Terms)
	return row
}

// EndAsCapped ends a firm as capped, unless it has ended.
type EndAsCapped struct{ Reason string }

func (c EndAsCapped) apply(tx *txn) (Result, error) {
	if !tx.ended() {
		tx.end(OutcomeCapped, c.Reason)
	}
	return Result{}, nil
}

// spendingCap is the lower of the firm's max_cost and what its sweep allows one run.
func (tx *txn) spendingCap() *api.Cap {
	run := tx.runTerms().GetCap()
	limit := &api.Cap{Tokens: run.GetTokens(), Cost: run.GetCost()}
	if own := tx.spec.GetMaxCost(); own > 0 && (limit.Cost == 0 || own < limit.Cost) {
		limit.Cost = own
	}
	return limit
}

// capReached words the cap that the firm has reached, if any.
func (tx *txn) capReached() string { return tx.capReachedWith(spending{}) }

// capReachedWith is overCap for a firm that has spent so much more.
func (tx *txn) capReachedWith(more spending) string {
	limit := tx.spendingCap()
	if limit.GetTokens() == 0 && limit.GetCost() == 0 {
		return ""
	}
	dollars, _ := tx.cost()
	total := spending{tx.spent(), dollars}.plus(tx.brokenOutput()).plus(tx.lostOutput()).plus(more)
	// An estimate is far above most requests' cost, and a cap can't be undone. So one that its settlement is likely
	// to replace soon is still a request in flight.
	total = total.minus(tx.estimates(awaitedEstimates))
	return CapReached(limit, total.tokens, total.dollars)
}

func (tx *txn) capReason() string {
	if tx.runTerms() == nil {
		return "it reached its max_cost of " + tx.capReached()
	}
	return "it reached the cap of " + tx.capReached() + " for one run"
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
	tx := read(s)
	if row := tx.termsRow(); row != nil {
		return []*api.Rule{tx.reachRule(row.GetRun(), p)}
	}
	return nil
}

// reachRule denies all that a sandbox has no business with. It allows nothing, so the rest still takes a grant.
func (tx *txn) reachRule(run *api.RunTerms, p WantedSandbox) *api.Rule {
	spared := []string{fmt.Sprintf("*.%s.internal:*", tx.innerName())}
	if p.Model.Endpoint != "" {
		spared = append(spared, p.Model.Endpoint)
	} else if production := spec.ProductionOf(tx.spec); p.Name == production.Sandbox {
		spared = append(spared, production.OpenHosts...)
	}
	// Workers read the id and the reason, so these don't tell them that they are in an experiment.
	return &api.Rule{Id: "reach", Action: "deny", Net: "*:*", Except: slices.Concat(spared, run.GetReach()),
		Reason: "The Board has closed this site to the whole firm"}
}
