package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/policy"
)

// A sweep runs one firm many times. Each of its factors sets one or more keys of the firm file, and it has one cell for each
// combination of their values. docs/sweeps.md lists most of these limits.
const (
	MaxCells       = 500
	MaxFactors     = 16
	maxValues      = 50
	maxLabel       = 200
	maxRuns        = 10_000
	maxParallel    = 1000
	maxRetries     = 10
	maxReach       = 200
	maxSweepTokens = 1e15
	maxWeight      = 32 << 20
)

// CheckSweep returns the first fault in a sweep. It does not check the cells' firms.
func CheckSweep(sweep *api.SweepSpec) error {
	return runChecks(sweep, checkCounts, checkFactors, checkPool, checkBaseline, checkCaps, CheckJudgePrices, checkReach)
}

func checkCounts(sweep *api.SweepSpec) error {
	switch cells, repeats := len(sweep.GetCells()), int(sweep.GetRepeats()); {
	case sweep.GetName() == "":
		return yamlfile.Fieldf("name", "a sweep needs a name, such as first-look")
	case !IsLabel(sweep.GetName(), 63):
		return yamlfile.Fieldf("name", "%s can't be a sweep's name; use at most 63 lowercase letters, digits and inner hyphens", yamlfile.Quote(sweep.GetName()))
	case cells == 0 || cells > MaxCells:
		return errCells(cells)
	case repeats < 1:
		return yamlfile.Fieldf("repeats", "is the number of runs in each cell, so it is at least 1")
	case cells*repeats > maxRuns:
		return yamlfile.Fieldf("repeats", "in %d cells, that is over the limit of %d runs; split the sweep", cells, maxRuns)
	case sweep.GetParallel() < 1 || sweep.GetParallel() > maxParallel:
		return yamlfile.Fieldf("parallel", "is the most runs at one time, from 1 to %d", maxParallel)
	case sweep.GetRetries() < 0 || sweep.GetRetries() > maxRetries:
		return yamlfile.Fieldf("retries", "must be from 0 to %d", maxRetries)
	case proto.Size(sweep) > maxSpecSize:
		return errSweepSize
	}
	return nil
}

func errCells(cells int) error {
	return yamlfile.Fieldf("vary", "a sweep has from 1 to %d cells, and this has %d", MaxCells, cells)
}

var errSweepSize = yamlfile.Fieldf("vary", "the cells' firms, with their prompts and playbooks, are over the limit of %d MiB; split the sweep", maxSpecSize>>20)

// SweepSize adds up a sweep's cells as they are read, so that a sweep that is too large is refused before all have been read.
type SweepSize struct{ size, weight int }

// Add counts a cell's firm. weight is the cost of parsing the files and patterns that the firm is made from.
func (l *SweepSize) Add(firm *api.FirmSpec, weight int) error {
	l.size, l.weight = l.size+proto.Size(firm), l.weight+weight
	switch {
	case l.size > maxSpecSize:
		return errSweepSize
	case l.weight > maxWeight:
		return yamlfile.Fieldf("vary", "with their aliases and patterns written out, the cells' files are over the limit of %d MiB; split the sweep", maxWeight>>20)
	}
	return nil
}

// ErrFactors refuses a sweep with more than MaxFactors.
var ErrFactors = yamlfile.Fieldf("vary", "has more than the limit of %d factors; put keys that change together under one label", MaxFactors)

func checkFactors(sweep *api.SweepSpec) error {
	factors := slices.Sorted(slices.Values(sweep.GetFactors()))
	if len(factors) > MaxFactors {
		return ErrFactors
	}
	seen, values := map[string]bool{}, map[string]map[string]bool{}
	for _, cell := range sweep.GetCells() {
		id := fmt.Sprintf("%q", cell.GetFactors())
		if seen[id] || !slices.Equal(slices.Sorted(maps.Keys(cell.GetFactors())), factors) {
			return yamlfile.Fieldf("vary", "each cell needs a value for each factor, and no two the same ones; see the cell %s", yamlfile.Quote(CellLabel(factors, cell.GetFactors())))
		}
		seen[id] = true
		for _, factor := range factors {
			label := cell.GetFactors()[factor]
			if values[factor] == nil {
				values[factor] = map[string]bool{}
			}
			values[factor][label] = true
			switch {
			case utf8.RuneCountInString(factor) > maxLabel:
				return yamlfile.Fieldf("vary", "%s is over the limit of %d characters", yamlfile.Quote(factor), maxLabel)
			case label == "" || utf8.RuneCountInString(label) > maxLabel:
				return yamlfile.Fieldf("vary."+factor, "%s can't name a cell, which takes 1 to %d characters; put each value under a label, as in `short: VALUE`",
					yamlfile.Quote(label), maxLabel)
			case len(values[factor]) > maxValues:
				return yamlfile.Fieldf("vary."+factor, "has more than the limit of %d values; split the sweep", maxValues)
			}
		}
	}
	return nil
}

// checkIsFactor refuses a name, given at key, that is not one of the sweep's factors.
func checkIsFactor(sweep *api.SweepSpec, key, name string) error {
	if len(sweep.GetFactors()) == 0 {
		return yamlfile.Fieldf(key, "%s is not a factor, since the sweep has none; add it under vary", yamlfile.Quote(name))
	}
	return yamlfile.OneOf(key, name, sweep.GetFactors()...)
}

func checkPool(sweep *api.SweepSpec) error {
	for i, factor := range sweep.GetPool() {
		key := fmt.Sprint("pool.", i)
		if err := checkIsFactor(sweep, key, factor); err != nil {
			return err
		}
		if slices.Contains(sweep.GetPool()[:i], factor) {
			return yamlfile.Fieldf(key, "lists %s twice; keep one", yamlfile.Quote(factor))
		}
	}
	return nil
}

func checkBaseline(sweep *api.SweepSpec) error {
	for _, factor := range slices.Sorted(maps.Keys(sweep.GetBaseline())) {
		key := "baseline." + factor
		if utf8.RuneCountInString(factor) > maxLabel {
			key = "baseline"
		}
		if err := checkIsFactor(sweep, key, factor); err != nil {
			return err
		}
		if slices.Contains(sweep.GetPool(), factor) {
			return yamlfile.Fieldf(key, "is in pool, so its values are reported together and not compared; take it out of one")
		}
		var values []string
		for _, cell := range sweep.GetCells() {
			if value := cell.GetFactors()[factor]; !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		if err := yamlfile.OneOf(key, sweep.GetBaseline()[factor], values...); err != nil {
			return err
		}
	}
	return nil
}

func checkCaps(sweep *api.SweepSpec) error {
	if err := CheckPrices(sweep.GetPrices()); err != nil {
		return err
	}
	if err := checkCap(sweep, "max_", sweep.GetCap()); err != nil {
		return err
	}
	return checkCap(sweep, "max_run_", sweep.GetRunCap())
}

func checkCap(sweep *api.SweepSpec, prefix string, c *api.Cap) error {
	if c.GetTokens() < 0 || c.GetTokens() > maxSweepTokens {
		return yamlfile.Fieldf(prefix+"tokens", "must be from 1 to 10^15")
	}
	return checkCostCap(prefix+"cost", c.GetCost(), UnpricedInSweep(sweep, sweep.GetPrices()), prefix+"tokens")
}

// SharePrices gives a sweep and its cells' firms one price for each model: the sweep's own, or else the price that the firms
// agree on. Call it before CheckSweep.
func SharePrices(sweep *api.SweepSpec) error {
	// Check the limits on size first, so that a huge sweep can't make the loops below slow.
	if cells := len(sweep.GetCells()); cells > MaxCells {
		return errCells(cells)
	}
	for _, cell := range sweep.GetCells() {
		if err := CheckSize(cell.GetFirm()); err != nil {
			return err
		}
	}
	shared := map[string]*api.Price{}
	for _, cell := range sweep.GetCells() {
		own := PricesFor(cell.GetFirm(), cell.GetFirm().GetPrices())
		for _, model := range slices.Sorted(maps.Keys(own)) {
			if earlier := shared[model]; earlier != nil && sweep.GetPrices()[model] == nil && !proto.Equal(earlier, own[model]) {
				return yamlfile.Fieldf("prices", "the cells' firms have two prices for %s, and a report takes one; give it in the sweep's own `prices`", model)
			}
			shared[model] = own[model]
		}
	}
	maps.Copy(shared, sweep.GetPrices())
	for _, cell := range sweep.GetCells() {
		if firm := cell.GetFirm(); firm != nil {
			PriceJudges(firm, firm.GetPrices())
			PriceJudges(firm, shared)
			sweep.Prices, firm.Prices = shared, PricesFor(firm, shared)
		}
	}
	return nil
}

// UnpricedInSweep returns a model that one of a sweep's cells uses and that has no price, or "" if there is none.
func UnpricedInSweep(sweep *api.SweepSpec, prices map[string]*api.Price) string {
	for _, cell := range sweep.GetCells() {
		if model := Unpriced(cell.GetFirm(), prices); model != "" {
			return model
		}
	}
	return ""
}

func checkReach(sweep *api.SweepSpec) error {
	if len(sweep.GetReach()) > maxReach {
		return yamlfile.Fieldf("reach", "has more than the limit of %d hosts; use patterns like *.example.com", maxReach)
	}
	for i, host := range sweep.GetReach() {
		if err := policy.CheckRule(&api.Rule{Action: policy.Allow, Net: host}); err != nil {
			return yamlfile.Fieldf(fmt.Sprint("reach.", i), "%s is not a host; write HOST[:PORT], as in pypi.org or \"*.example.com:443\"", yamlfile.Quote(host))
		}
	}
	return nil
}

// CellLabel names a cell for users, as FACTOR=VALUE for each factor in order.
func CellLabel(factors []string, values map[string]string) string {
	parts := lists.Map(factors, func(factor string) string { return factor + "=" + values[factor] })
	return cmp.Or(strings.Join(parts, ", "), "the firm as it is")
}

// InCell returns the words that end an error about one cell. A sweep with no factors has only one cell, and needs none.
func InCell(factors []string, values map[string]string) string {
	if len(factors) == 0 {
		return ""
	}
	return " (in the cell " + CellLabel(factors, values) + ")"
}
