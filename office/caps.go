package office

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"holdco/api"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file enforces the caps that end a firm, which are its own max_cost and its sweep's cap on each run. It also enforces a
// sweep's limit on the sites that its runs may reach.

// JoinSweep makes a firm that was just founded a run of a sweep.
type JoinSweep struct{ Terms *api.RunTerms }

func (c JoinSweep) apply(tx *txn) (Result, error) {
	tx.put(singletonKey, &rows.Terms{Run: c.Terms, Firm: tx.spec.GetName()})
	return Result{}, nil
}

// SweepTerms returns the limits and prices that a sweep sets for a firm, or nil if it is not a run of a sweep. The caller must not
// change the result.
func SweepTerms(s State) *api.RunTerms { return read(s).runTerms() }

func (tx *txn) runTerms() *api.RunTerms {
	if row := tx.termsRow(); row.GetFirm() == tx.spec.GetName() {
		return row.GetRun()
	}
	return nil
}

// termsRow returns the stored row of the sweep's terms, or nil. The row is not a copy, so the caller must not change it.
func (tx *txn) termsRow() *rows.Terms {
	row, _ := tx.state.Get(kindOf[*rows.Terms](), singletonKey).(*rows.Terms)
	return row
}

// EndAsCapped ends a firm as capped, unless it has ended.
type EndAsCapped struct{ Reason string }

func (c EndAsCapped) apply(tx *txn) (Result, error) {
	tx.end(OutcomeCapped, c.Reason)
	return Result{}, nil
}

// spendingCap returns the cap that the firm's sweep sets for one run, lowered to the firm's own max_cost if that is less. A run's
// cap covers only what was spent since a fork, and so is raised by the rest.
func (tx *txn) spendingCap() *api.Cap {
	run := tx.runTerms().GetCap()
	limit := &api.Cap{Tokens: run.GetTokens(), Cost: run.GetCost()}
	if limit.Tokens > 0 {
		limit.Tokens += tx.pastSpending().tokens
	}
	if limit.Cost > 0 {
		limit.Cost += tx.pastSpending().dollars
	}
	if own := tx.spec.GetMaxCost(); own > 0 && (limit.Cost == 0 || own < limit.Cost) {
		limit.Cost = own
	}
	return limit
}

// capReached describes the cap that the firm has reached, or returns "" if it has reached none.
func (tx *txn) capReached() string { return tx.capReachedWith(spending{}) }

// capReachedWith is capReached as if the firm had also spent the amount in more.
func (tx *txn) capReachedWith(more spending) string {
	limit := tx.spendingCap()
	if limit.GetTokens() == 0 && limit.GetCost() == 0 {
		return ""
	}
	dollars, _ := tx.cost()
	total := spending{tx.spent(), dollars}.plus(tx.brokenOutput()).plus(tx.lostOutput()).plus(more)
	// A request that is cut off is charged an estimate, which is usually far above the real cost that follows moments later. Ending a
	// firm at its cap can't be undone, so such recent estimates are left out.
	total = total.minus(tx.awaitedEstimates())
	reached := CapReached(limit, total.tokens, total.dollars)
	if own := total.minus(tx.pastSpending()); reached != "" && tx.isForkedRun() { // Name the cap as the sweep's file gives it.
		return cmp.Or(CapReached(tx.runTerms().GetCap(), own.tokens, own.dollars), reached)
	}
	return reached
}

func (tx *txn) capReason() string {
	if tx.runTerms() == nil {
		return "it reached its max_cost of " + tx.capReached()
	}
	return "it reached the cap of " + tx.capReached() + " for one run"
}

// CapReached describes the limit, in tokens or in dollars, that this much spending has reached. It returns "" if it has reached
// neither.
func CapReached(limit *api.Cap, spent int64, dollars float64) string {
	switch {
	case limit.GetTokens() > 0 && spent >= limit.GetTokens():
		return tokens(limit.GetTokens()) + " tokens"
	case limit.GetCost() > 0 && dollars >= limit.GetCost():
		return "$" + strconv.FormatFloat(limit.GetCost(), 'f', -1, 64)
	}
	return ""
}

// FinalRules returns the rules of a sandbox that no grant overrides: the firm's own final_rules, and then its sweep's limit.
func FinalRules(s State, p WantedSandbox) []*api.Rule {
	tx := read(s)
	var own []*api.Rule
	if production := spec.ProductionOf(tx.spec); p.Model.Endpoint != "" {
		own = spec.FinalRules(tx.spec, tx.innerName(), p.Model, nil)
	} else if production.Sandbox != "" && p.Profile.GetName() == production.Sandbox {
		own = spec.FinalRules(tx.spec, tx.innerName(), p.Model, production.OpenHosts)
	}
	return append(own, tx.reachRules(p)...)
}

// reachRules returns the rules that confine a sandbox of a sweep's run, or of a fork of one. They deny every site except the firm's own
// services, the sandbox's model or container registries, and the sites that the sweep lists. Those are only spared from the denial: some
// other rule or a grant must still allow them.
func (tx *txn) reachRules(p WantedSandbox) []*api.Rule {
	terms := tx.termsRow()
	if terms == nil {
		return nil
	}
	spared := []string{fmt.Sprintf("*.%s.internal:*", tx.innerName())}
	if p.Model.Endpoint != "" {
		spared = append(spared, p.Model.Endpoint)
	} else if production := spec.ProductionOf(tx.spec); p.Profile.GetName() == production.Sandbox {
		spared = append(spared, production.OpenHosts...)
	}
	// Workers can read the id and the reason, so neither reveals that they are in an experiment.
	return []*api.Rule{{Id: "reach", Action: "deny", Net: "*:*", Except: slices.Concat(spared, terms.GetRun().GetReach()),
		Reason: "The Board has closed this site to the whole firm"}}
}
