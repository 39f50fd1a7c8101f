package spec

import (
	"maps"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/models"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

// Prices are in dollars for a million tokens. A price that is missing, or given in another unit, would let a firm spend far past
// its cap in dollars, so this file refuses prices that seem to be missing or in the wrong unit.

const (
	maxPrices  = 1000
	maxDollars = 1e9
	// leastPrice catches a price that was given per token: real prices per million tokens are all above it, and per token below it.
	leastPrice = 0.001
	mostPrice  = 1e6
	// leastUsualInput is the lowest believable price of input. models.LeastOutputPrice gives that of output.
	leastUsualInput = 0.01
	// mostCacheDiscount is how many times cheaper than input a cached token may be. Ten is usual.
	mostCacheDiscount = 200
)

// CheckPrices checks the prices that a user has just given. An error's key starts with "prices".
func CheckPrices(prices map[string]*api.Price) error { return checkEachPrice(prices, CheckPrice) }

func checkEachPrice(prices map[string]*api.Price, check func(string, *api.Price) error) error {
	if len(prices) > maxPrices {
		return yamlfile.Fieldf("prices", "has more than the limit of %d models; keep those that you use", maxPrices)
	}
	for _, model := range slices.Sorted(maps.Keys(prices)) {
		if err := check(model, prices[model]); err != nil {
			return yamlfile.Under("prices", err)
		}
	}
	return nil
}

// CheckPrice checks the price of one model, as a user has just given it. An error's key is the model.
func CheckPrice(model string, p *api.Price) error {
	if err := checkPriceRange(model, p); err != nil {
		return err
	}
	provider := strings.ToLower(providerOf(strings.TrimSpace(model)))
	mayBeFree := provider == models.Local || provider == models.Playbook || strings.HasSuffix(model, ":free")
	const confirm = "; if the price is right, add `cheap: true` to it"
	switch free := HighestPrice(p) == 0; {
	case p.GetCheap() || free && mayBeFree:
	case free:
		return yamlfile.Fieldf(model, "all of its prices are 0 or missing, so no cap in dollars would hold; give dollars for a million tokens"+confirm)
	case p.GetInput() == 0 || p.GetOutput() == 0:
		return yamlfile.Fieldf(model, "input or output is 0 or missing, so those tokens would pass any cap in dollars; give dollars for a million tokens"+confirm)
	case p.GetInput() < leastUsualInput || p.GetOutput() < models.LeastOutputPrice(provider, model):
		return yamlfile.Fieldf(model, "%v for input and %v for output look like prices for a thousand tokens; give dollars for a million, which would be %.6g and %.6g"+confirm,
			p.GetInput(), p.GetOutput(), p.GetInput()*1000, p.GetOutput()*1000)
	case p.GetCacheRead() == 0 || p.GetCacheWrite() == 0:
		return yamlfile.Fieldf(model, "cache_read or cache_write is 0 or missing, and most tokens are of those kinds; where the provider has no such price, repeat that of input"+confirm)
	case min(p.GetCacheRead(), p.GetCacheWrite()) < p.GetInput()/mostCacheDiscount:
		return yamlfile.Fieldf(model, "beside %v for input, cache_read or cache_write looks like a price for a thousand tokens; give dollars for a million"+confirm, p.GetInput())
	}
	return nil
}

// checkPriceRange refuses only impossible prices. Prices that are already stored with a firm get just this check, while CheckPrice
// also refuses a new price that merely looks like a mistake.
func checkPriceRange(model string, p *api.Price) error {
	for _, dollars := range []float64{p.GetInput(), p.GetOutput(), p.GetCacheRead(), p.GetCacheWrite()} {
		switch {
		case !(dollars >= 0 && dollars <= mostPrice):
			return yamlfile.Fieldf(model, "a price is in dollars for a million tokens, from 0 to 1,000,000")
		case dollars > 0 && dollars < leastPrice:
			return yamlfile.Fieldf(model, "%v looks like a price for one token or a thousand; give dollars for a million, at least %v, or 0 for what is free", dollars, leastPrice)
		}
	}
	return nil
}

// HighestPrice returns the price of a model's most expensive kind of token.
func HighestPrice(p *api.Price) float64 {
	return max(p.GetInput(), p.GetOutput(), p.GetCacheWrite(), p.GetCacheRead())
}

// Unpriced returns a model that a firm's workers may have and that has no price, or "" if there is none.
func Unpriced(firm *api.FirmSpec, prices map[string]*api.Price) string {
	return lists.Find(lists.Map(Models(firm), Model.String), func(model string) bool { return prices[model] == nil })
}

// PricesFor returns only the prices of the models that a firm's workers may have.
func PricesFor(firm *api.FirmSpec, prices map[string]*api.Price) map[string]*api.Price {
	used := map[string]*api.Price{}
	for _, model := range Models(firm) {
		if price := prices[model.String()]; price != nil {
			used[model.String()] = price
		}
	}
	return used
}

func checkCost(firm *api.FirmSpec) error {
	if err := checkEachPrice(firm.GetPrices(), checkPriceRange); err != nil {
		return err
	}
	return checkCostCap("max_cost", firm.GetMaxCost(), Unpriced(firm, firm.GetPrices()), "board.max_budget")
}

// checkCostCap checks the cap in dollars that key sets. unpriced is a model under that cap which has no price, or "".
// tokensKey is the key that the user could set to cap tokens instead.
func checkCostCap(key string, dollars float64, unpriced, tokensKey string) error {
	switch {
	case !(dollars >= 0 && dollars <= maxDollars):
		return yamlfile.Fieldf(key, "is in dollars, up to 10^9")
	case dollars > 0 && unpriced != "":
		return yamlfile.Fieldf(key, "%s has no price, so its cost can't be capped; add it to the file that `prices` names, or cap tokens with %s", unpriced, tokensKey)
	}
	return nil
}
