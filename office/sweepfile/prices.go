package sweepfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/sweep"
)

// dollars is an amount of money, written like 2.50, $2.50 or 2.50 USD.
type dollars float64

func (d *dollars) UnmarshalText(text []byte) error {
	digits := strings.TrimSpace(strings.ToUpper(string(text)))
	for _, mark := range []string{"USD", "$"} {
		digits = strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(digits, mark), mark))
	}
	amount, ok := yamlfile.Number(digits)
	if *d = dollars(amount); !ok || amount < 0 {
		return fmt.Errorf("%s is not an amount in dollars; write it like 250 or $0.30", yamlfile.Quote(string(text)))
	}
	return nil
}

type priceFile struct {
	Input      dollars `yaml:"input"`
	Output     dollars `yaml:"output"`
	CacheRead  dollars `yaml:"cache_read"`
	CacheWrite dollars `yaml:"cache_write"`
}

func (f *File) readPrices(in *sweepFile, source *yamlfile.File) error {
	path := source.Path(strings.TrimSpace(in.Prices))
	if path == "" {
		return nil
	}
	var entries map[string]priceFile
	file, err := yamlfile.Load(path, &entries)
	if err != nil {
		return unreadable("prices", path, err)
	}
	f.Spec.Prices = map[string]*api.Price{}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		provider, name, _ := strings.Cut(strings.TrimSpace(key), "/")
		model, p := strings.ToLower(provider)+"/"+name, entries[key]
		switch {
		case name == "":
			return file.Errorf(key, "%s is not a model; spell it as the firm file does, as in anthropic/MODEL", yamlfile.Quote(key))
		case f.Spec.Prices[model] != nil:
			return file.Errorf(key, "%s has two prices; keep one", yamlfile.Quote(model))
		}
		// Taking a missing price for zero would let a model spend past a cap.
		for _, kind := range []string{"input", "output", "cache_read", "cache_write"} {
			if !file.Has(key + "." + kind) {
				return file.Errorf(key, "%s has no %s; give it in dollars for a million tokens (for a model with no cache, repeat input)", yamlfile.Quote(key), kind)
			}
		}
		f.Spec.Prices[model] = &api.Price{Input: float64(p.Input), Output: float64(p.Output), CacheRead: float64(p.CacheRead), CacheWrite: float64(p.CacheWrite)}
		if err := sweep.CheckPrice(key, f.Spec.Prices[model]); err != nil {
			return file.Locate(err)
		}
	}
	return nil
}
