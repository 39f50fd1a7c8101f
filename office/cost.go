package office

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"holdco/api"
	"holdco/office/internal/lists"
	"holdco/office/internal/rows"
	"holdco/office/spec"
)

// This file converts tokens to dollars, for firms and for sweeps.

// Cost returns what workers have spent, in dollars. If a worker's model has no price, priced is false and that worker is left out. A
// request that was never settled has only an estimate, not split into input and output, so it gets the model's highest price.
func Cost(workers []*api.Worker, prices map[string]*api.Price) (dollars float64, priced bool) {
	priced = true
	for _, w := range workers {
		p := prices[w.GetModel()]
		priced = priced && p != nil
		dollars += float64(w.GetTokensInput())*p.GetInput() + float64(w.GetTokensOutput())*p.GetOutput() +
			float64(w.GetTokensCached())*p.GetCacheRead() + float64(w.GetTokensCacheWrite())*p.GetCacheWrite() +
			float64(w.GetTokensUnsettled())*spec.HighestPrice(p)
	}
	return dollars / 1e6, priced
}

// Unreported returns the output tokens that providers may yet bill for the workers' broken or lost replies, and their cost.
func Unreported(workers []*api.Worker, prices map[string]*api.Price) (output int64, dollars float64) {
	for _, w := range workers {
		output += w.GetTokensUnreported()
		dollars += float64(w.GetTokensUnreported()) * prices[w.GetModel()].GetOutput() / 1e6
	}
	return output, dollars
}

func (tx *txn) usage() []*api.Worker {
	return lists.Map(tx.workers(), func(w *rows.Worker) *api.Worker { return withUsage(&api.Worker{Model: tx.roleOf(w).Model.String()}, w) })
}

// prices returns the firm's own prices, or its sweep's if it is a run of a sweep.
func (tx *txn) prices() map[string]*api.Price {
	if run := tx.runTerms(); run != nil {
		return run.GetPrices()
	}
	return tx.spec.GetPrices()
}

// cost returns the dollars that the firm has spent, at tx.prices. For a fork, that includes what was spent before the fork.
func (tx *txn) cost() (dollars float64, priced bool) {
	dollars, priced = tx.costAt(tx.prices())
	return max(dollars+tx.inheritedCostCorrection(), 0), priced
}

// inheritedCostCorrection is added to a fork's cost. costAt prices all tokens as if the fork's models had used them, but those from
// before the fork were used by the parent's models. This is the difference.
func (tx *txn) inheritedCostCorrection() float64 {
	return tx.lineage().GetOrigin().GetCost() - tx.lineage().GetRepricedCost()
}

func (tx *txn) costAt(prices map[string]*api.Price) (dollars float64, priced bool) {
	if len(prices) == 0 {
		return 0, false
	}
	return Cost(tx.usage(), prices)
}

func withUsage(view *api.Worker, w *rows.Worker) *api.Worker {
	view.TokensInput, view.TokensOutput, view.TokensCached, view.TokensCacheWrite, view.TokensUnsettled = w.Input, w.Output, w.Cached, w.CacheWrite, w.Unsettled
	view.TokensUnreported = w.Unreported + lostOutputOf(w)
	return view
}

func (tx *txn) cacheReads() int64 { return lists.Sum(tx.workers(), (*rows.Worker).GetCached) }

// weighCacheReads converts a count of cache reads to tokens of a budget, rounded up.
func (tx *txn) weighCacheReads(reads int64) int64 {
	return int64(roundUp(float64(reads) * tx.spec.GetCacheReadWeight()))
}

// roundUp is math.Ceil, but ignores the tiny excess that floating point leaves, as in 100 * 0.07.
func roundUp(n float64) float64 { return max(math.Ceil(n-1e-6), 0) }

// usageNote returns the cache reads and the cost in parentheses, to follow a count of spent tokens. It may be empty.
func (tx *txn) usageNote() string {
	var parts []string
	if reads := tx.cacheReads(); reads > 0 {
		parts = append(parts, tokens(reads)+" cache reads")
	}
	if dollars, priced := tx.cost(); priced {
		parts = append(parts, Dollars(dollars)+" in all")
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, "; ") + ")"
}

// Dollars formats an amount of money. An amount below a dollar gets four decimals.
func Dollars(amount float64) string {
	if amount > 0 && amount < 1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return "$" + humanize.FormatFloat("#,###.##", amount)
}
