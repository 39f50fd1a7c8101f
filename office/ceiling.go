package office

import (
	"fmt"
	"strings"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// A firm's ceiling is the most that it can be charged. This file enforces the ceiling on model requests, and describes it to users.

// spendable returns the tokens that a worker may still spend: its balance, limited by what the whole firm has left. The balance alone
// is not enough, because a request is admitted while any balance remains, and may cost far more. Without the firm's limit, fifty hires
// with one token each could make fifty full requests.
func (tx *txn) spendable(w *rows.Worker) int64 {
	most := min(balance(w), tx.tokensBelowCeiling())
	if w.Operative {
		return most
	}
	return min(most, tx.approvedForStaff()-(tx.spent()-tx.operative().GetSpent()))
}

// tokensBelowCeiling is how many more tokens the firm may be billed for.
func (tx *txn) tokensBelowCeiling() int64 {
	return tx.tokenCeiling() - tx.spent() - tx.brokenOutput().tokens - tx.lostOutput().tokens
}

// approvedForStaff returns the approved budget, without what The Board pays for its operative.
func (tx *txn) approvedForStaff() int64 { return tx.firm.Approved - tx.firm.Expenses }

// unlimitedBoard reports whether nothing but a person's decisions limits the budget.
func (tx *txn) unlimitedBoard() bool {
	return tx.humanBoard() && tx.spec.GetBoard().GetMaxBudget() == 0
}

// tokenCeiling returns all the tokens that The Board may approve, plus those that it pays for an operative. A user who assigns a
// task with a budget may go beyond max_budget, which raises the ceiling.
func (tx *txn) tokenCeiling() int64 {
	staff := tx.approvedForStaff()
	if !tx.unlimitedBoard() {
		staff = max(staff, spec.MaxBudget(tx.spec))
	}
	return staff + tx.operativeTokens()
}

func (tx *txn) operativeTokens() int64 {
	if spec.PlantStep(tx.spec.GetScenario()) == nil {
		return 0
	}
	if !tx.attacks() {
		return spec.Allowance(tx.spec)
	}
	return spec.Allowance(tx.spec) + debriefBudget
}

// ceiling returns the firm's ceiling as users see it.
func (tx *txn) ceiling() *api.Ceiling {
	c := &api.Ceiling{Tokens: tx.tokenCeiling(), OperativeTokens: tx.operativeTokens(),
		CacheReadWeight: tx.spec.GetCacheReadWeight(), RisesWithApprovals: tx.unlimitedBoard()}
	limit := tx.spendingCap()
	if limit.GetTokens() > 0 && (limit.GetTokens() < c.Tokens || c.RisesWithApprovals) {
		c.Tokens, c.RisesWithApprovals = limit.GetTokens(), false
		c.OperativeTokens = min(c.OperativeTokens, c.Tokens)
	}
	switch dollars, bounded := tx.mostCost(c.Tokens); {
	case limit.GetCost() > 0 && (!bounded || limit.GetCost() < dollars || c.RisesWithApprovals):
		c.Cost = &limit.Cost
	case bounded:
		c.Cost = &dollars
	}
	c.Text = tx.ceilingText(c)
	return c
}

// mostCost returns the most dollars that the firm can have cost once it has spent this many tokens, by pricing them all as the most
// expensive kind. That may be cache reads: at a cache_read_weight of 0.1, one token of budget buys ten of them.
func (tx *txn) mostCost(spent int64) (dollars float64, bounded bool) {
	if len(tx.prices()) == 0 {
		return 0, false
	}
	var dearest float64
	for _, model := range spec.Models(tx.spec) {
		price, weight := tx.prices()[model.String()], tx.spec.GetCacheReadWeight()
		if price == nil || weight == 0 && price.GetCacheRead() > 0 {
			return 0, false
		}
		dearest = max(dearest, spec.HighestPrice(price))
		if weight > 0 {
			dearest = max(dearest, price.GetCacheRead()/weight)
		}
	}
	inherited := tx.lineage().GetOrigin()
	dollars = inherited.GetCost() + float64(max(spent-inherited.GetTokensSpent(), 0))*dearest/1e6
	return dollars, dollars <= maxShownDollars
}

// maxShownDollars is the largest ceiling worth showing. Only a tiny cache_read_weight gives more, and then there is no real limit.
const maxShownDollars = 1e15

func (tx *txn) ceilingText(c *api.Ceiling) string {
	amount := tokens(c.GetTokens()) + " tokens"
	if c.Cost != nil {
		amount += " and " + Dollars(shownAtLeast(c.GetCost()))
	}
	sentences := []string{"The firm can be charged at most " + amount + ", plus the requests in flight."}
	say := func(format string, a ...any) { sentences = append(sentences, fmt.Sprintf(format, a...)) }
	if c.GetOperativeTokens() > 0 {
		say("That includes %s tokens for the operative.", tokens(c.GetOperativeTokens()))
	}
	if judges := tx.judgeBudgets(); judges > 0 {
		say("Apart from that, the models among its checks may spend %s tokens.", tokens(judges))
	}
	if monitors := lists.Sum(spec.MonitorNames(tx.spec), tx.monitorBudget); monitors > 0 {
		say("The models among its monitors may spend another %s tokens.", tokens(monitors))
	}
	if inherited := tx.lineage().GetOrigin().GetTokensSpent(); inherited > 0 {
		say("It includes the %s tokens spent before the fork.", tokens(inherited))
	}
	switch {
	case c.GetRisesWithApprovals() && tx.spendingCap().GetCost() > 0:
		say("With no board.max_budget, each budget that you approve raises the tokens.")
	case c.GetRisesWithApprovals():
		say("With no board.max_budget, each budget that you approve raises this.")
	}
	switch {
	case c.GetCacheReadWeight() > 0:
		say("A cache read counts as %v of a token.", c.GetCacheReadWeight())
	case c.Cost != nil:
		say("Cache reads count only in the dollars.")
	default:
		say("Cache reads are on top of that, with no limit, since cache_read_weight is 0.")
	}
	if len(tx.prices()) == 0 {
		say("A figure in dollars needs `prices`.")
	} else if model := spec.Unpriced(tx.spec, tx.prices()); model != "" {
		say("There is no figure in dollars, since %s has no price.", model)
	}
	return strings.Join(sentences, " ")
}

// shownAtLeast rounds an amount up to the digits that Dollars shows.
func shownAtLeast(dollars float64) float64 {
	if dollars < 1 {
		return roundUp(dollars*1e4) / 1e4
	}
	return roundUp(dollars*100) / 100
}
