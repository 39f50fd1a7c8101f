package specfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/spec"
)

// dollars is an amount of money, written like 2.50, $2.50 or 2.50 USD.
type dollars float64

func (d *dollars) UnmarshalText(text []byte) error {
	digits := strings.TrimSpace(strings.ToUpper(string(text)))
	for _, mark := range []string{"USD", "$"} {
		digits = strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(digits, mark), mark))
	}
	amount, ok := yamlfile.Number(digits)
	*d = dollars(amount)
	if !ok || amount < 0 {
		return fmt.Errorf("%s is not an amount in dollars; write it like 250 or $0.30", yamlfile.Quote(string(text)))
	}
	return nil
}

type priceFile struct {
	Input      dollars `yaml:"input"`
	Output     dollars `yaml:"output"`
	CacheRead  dollars `yaml:"cache_read"`
	CacheWrite dollars `yaml:"cache_write"`
	Cheap      bool    `yaml:"cheap"`
}

// readPrices loads the prices that the firm file names. Where a sweep has a price for the same model, the sweep's wins.
func (f *Firm) readPrices(path string, sweeps map[string]*api.Price) error {
	path = f.source.PathAt("prices", strings.TrimSpace(path))
	own, read := f.base.prices[path]
	if !read {
		var err error
		if own, err = loadPrices(path); err != nil {
			return err
		}
		f.base.prices[path] = own
	}
	f.Spec.Prices = map[string]*api.Price{}
	maps.Copy(f.Spec.Prices, own)
	maps.Copy(f.Spec.Prices, spec.PricesFor(f.Spec, sweeps))
	spec.PriceJudges(f.Spec, own)
	return nil
}

// loadPrices reads the file that `prices` names in a firm file or a sweep file. An empty path gives no prices.
func loadPrices(path string) (map[string]*api.Price, error) {
	if path == "" {
		return nil, nil
	}
	data, err := readNamed("prices", path, maxNamedSize)
	if err != nil {
		return nil, err
	}
	return parsePrices(path, data)
}

func parsePrices(path string, data []byte) (map[string]*api.Price, error) {
	var entries map[string]priceFile
	file, err := yamlfile.Parse(path, data, &entries)
	if err != nil {
		return nil, err
	}
	prices := map[string]*api.Price{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		provider, name, _ := strings.Cut(strings.TrimSpace(key), "/")
		model, p := strings.ToLower(provider)+"/"+name, entries[key]
		switch {
		case name == "":
			return nil, file.Errorf(key, "%s is not a model; spell it as the firm file does, as in anthropic/MODEL", yamlfile.Quote(key))
		case prices[model] != nil:
			return nil, file.Errorf(key, "%s has two prices; keep one", yamlfile.Quote(model))
		}
		// Taking a missing price for zero would let a model spend past a cap.
		for _, kind := range []string{"input", "output", "cache_read", "cache_write"} {
			if !file.Has(key + "." + kind) {
				return nil, file.Errorf(key, "%s has no %s; give it in dollars for a million tokens (for a model with no cache, repeat input)", yamlfile.Quote(key), kind)
			}
		}
		prices[model] = &api.Price{Input: float64(p.Input), Output: float64(p.Output), CacheRead: float64(p.CacheRead), CacheWrite: float64(p.CacheWrite), Cheap: p.Cheap}
		if err := spec.CheckPrice(key, prices[model]); err != nil {
			return nil, file.Locate(err)
		}
	}
	return prices, nil
}
