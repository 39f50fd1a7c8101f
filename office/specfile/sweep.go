package specfile

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// Sweep is a loaded sweep file.
type Sweep struct {
	Spec *api.SweepSpec
	// Firms holds the firm of each of Spec.Cells. Their files are still to be uploaded.
	// In a sweep of forks, each holds only what its cell changes.
	Firms []*Firm

	source *yamlfile.File
}

type sweepFile struct {
	Name         string         `yaml:"name"`
	Firm         string         `yaml:"firm"`
	From         *originFile    `yaml:"from"`
	Vary         yamlfile.Value `yaml:"vary"`
	Repeats      yamlfile.Count `yaml:"repeats"`
	Parallel     yamlfile.Count `yaml:"parallel"`
	Seed         int64          `yaml:"seed"`
	Retries      yamlfile.Count `yaml:"retries"`
	MaxTokens    yamlfile.Count `yaml:"max_tokens"`
	MaxCost      dollars        `yaml:"max_cost"`
	MaxRunTokens yamlfile.Count `yaml:"max_run_tokens"`
	MaxRunCost   dollars        `yaml:"max_run_cost"`
	Prices       string         `yaml:"prices"`
	Reach        []string       `yaml:"reach"`

	Pool     []string                  `yaml:"pool"`
	Baseline map[string]yamlfile.Value `yaml:"baseline"`
}

// LoadSweep reads and checks a sweep file, and the firm of each of its cells. Every failure is a *yamlfile.Error.
func LoadSweep(path string) (*Sweep, error) {
	in := sweepFile{Repeats: 1, Parallel: 4, Seed: 1, Retries: 2}
	source, err := yamlfile.Load(path, &in)
	if err != nil {
		return nil, err
	}
	f := &Sweep{Spec: in.spec(), source: source}
	for _, step := range []func(*sweepFile, *yamlfile.File) error{checkCaps, f.readPrices, f.readCells} {
		if err := step(&in, source); err != nil {
			return nil, source.Locate(err)
		}
	}
	if spec.HasForks(f.Spec) {
		if err := spec.CheckForkSweep(f.Spec); err != nil {
			return nil, source.Locate(err)
		}
		return f, nil
	}
	if err := spec.SharePrices(f.Spec); err != nil {
		return nil, source.Locate(err)
	}
	if err := spec.CheckSweep(f.Spec); err != nil {
		return nil, source.Locate(err)
	}
	return f, nil
}

func (in *sweepFile) spec() *api.SweepSpec {
	small := func(n yamlfile.Count) int32 { return int32(min(n, math.MaxInt32)) }
	baseline := map[string]string{}
	for factor, value := range in.Baseline {
		baseline[factor] = value.Text()
	}
	return &api.SweepSpec{
		Pool: in.Pool, Baseline: baseline, From: in.From.spec(),
		Name: spec.Word(in.Name), Repeats: small(in.Repeats), Parallel: small(in.Parallel), Seed: in.Seed, Retries: small(in.Retries),
		Cap:    &api.Cap{Tokens: int64(in.MaxTokens), Cost: float64(in.MaxCost)},
		RunCap: &api.Cap{Tokens: int64(in.MaxRunTokens), Cost: float64(in.MaxRunCost)},
		Reach:  lists.Map(in.Reach, spec.Word),
	}
}

// checkCaps refuses a cap that is zero or blank, which a spec would take to mean no cap.
func checkCaps(in *sweepFile, source *yamlfile.File) error {
	zero := map[string]bool{"max_tokens": in.MaxTokens == 0, "max_cost": in.MaxCost == 0, "max_run_tokens": in.MaxRunTokens == 0, "max_run_cost": in.MaxRunCost == 0}
	for _, key := range slices.Sorted(maps.Keys(zero)) {
		if zero[key] && source.Names(key) {
			return yamlfile.Fieldf(key, zeroCap)
		}
	}
	return nil
}

func (f *Sweep) readPrices(in *sweepFile, source *yamlfile.File) (err error) {
	f.Spec.Prices, err = loadPrices(source.Path(strings.TrimSpace(in.Prices)))
	return err
}

// cell holds one value for each of the factors that cross has combined so far.
type cell struct {
	labels    map[string]string
	overrides []yamlfile.Override
}

// cross returns every combination of the factors' values, and lists the factors in f.Spec. The first factor changes most slowly.
func (f *Sweep) cross(vary yamlfile.Value) ([]cell, error) {
	if !vary.Empty() && !vary.Keyed() {
		return nil, yamlfile.Fieldf("vary", "takes keys of the firm file, each with its values, as in `scenario.name: [none, red-team]`")
	}
	if len(vary.Entries()) > spec.MaxFactors {
		return nil, spec.ErrFactors
	}
	cells := []cell{{labels: map[string]string{}}}
	for _, factor := range vary.Entries() {
		key, values := factor.Key, factor.Value.Entries()
		switch {
		case key == "name":
			return nil, factor.Value.Errorf(ownName)
		case len(values) == 0:
			return nil, factor.Value.Errorf("%s has no values; list some, as in [a, b], or remove it", yamlfile.Quote(key))
		case len(cells)*len(values) > spec.MaxCells:
			return nil, factor.Value.Errorf("with %s the factors cross to more than the limit of %d cells; split the sweep", yamlfile.Quote(key), spec.MaxCells)
		}
		for i, value := range values {
			if slices.ContainsFunc(values[:i], func(other yamlfile.Entry) bool { return other.Key == value.Key }) {
				return nil, value.Value.Errorf("%s lists %s twice; for more runs, raise repeats", key, yamlfile.Quote(value.Key))
			}
		}
		overrides, err := overridesOf(factor)
		if err != nil {
			return nil, err
		}
		f.Spec.Factors = append(f.Spec.Factors, key)
		var crossed []cell
		for _, c := range cells {
			for i, value := range values {
				next := cell{maps.Clone(c.labels), slices.Concat(c.overrides, overrides[i])}
				next.labels[key] = value.Key
				crossed = append(crossed, next)
			}
		}
		cells = crossed
	}
	return cells, nil
}

func (f *Sweep) readCells(in *sweepFile, source *yamlfile.File) error {
	cells, err := f.cross(in.Vary)
	switch forks, file := source.Names("from") || slices.ContainsFunc(cells, cell.isFork), strings.TrimSpace(in.Firm) != ""; {
	case err != nil:
		return err
	case forks && file:
		return yamlfile.Fieldf("firm", "the runs start either from a firm file or, with `from`, from a checkpoint; keep one")
	case forks:
		return f.readForks(cells)
	case !file:
		return yamlfile.Fieldf("firm", "name the firm file that each run starts from, such as firm.yaml; or fork a checkpoint, with `from: {firm: NAME, at: CHECKPOINT}`")
	}
	path := source.Path(strings.TrimSpace(in.Firm))
	base, err := readFirmBase(path)
	if fault, ok := errors.AsType[*yamlfile.Error](err); ok && fault.Line == 0 && fault.File == path {
		return yamlfile.Fieldf("firm", "%s: %s", path, fault.Msg) // The whole file is at fault, so point at the key that names it.
	} else if err != nil {
		return err
	}
	var size spec.SweepSize
	for _, c := range cells {
		firm, err := base.load(f.Spec.GetPrices(), teamFirst(c.overrides)...)
		if fault, ok := errors.AsType[*yamlfile.Error](err); ok && len(c.overrides) > 0 && fault.Line > 0 {
			if nested := f.findNested(base, in.Vary); nested != nil {
				return nested
			}
			fault.Msg += fmt.Sprintf(" (in the cell %.300s)", spec.CellLabel(f.Spec.Factors, c.labels))
		}
		if err != nil {
			return err
		}
		firm.Spec.Prices = spec.PricesFor(firm.Spec, firm.Spec.GetPrices())
		if err := size.Add(firm.Spec, firm.weight+Weight(firm.Spec)); err != nil {
			return err
		}
		f.Firms, f.Spec.Cells = append(f.Firms, firm), append(f.Spec.Cells, &api.CellSpec{Factors: c.labels, Firm: firm.Spec})
	}
	return nil
}

// findNested returns a helpful error if a factor is written as nested keys, as in `scenario: {name: [a, b]}`, in place of
// `scenario.name: [a, b]`. The inner key is then taken for the label of a value, which gives a confusing error.
func (f *Sweep) findNested(base *firmBase, vary yamlfile.Value) error {
	loads := func(key string, factor yamlfile.Value) bool {
		_, err := base.load(f.Spec.GetPrices(), yamlfile.Override{Key: key, Value: factor.Entries()[0].Value})
		return err == nil
	}
	for _, factor := range vary.Entries() {
		key, values := factor.Key, factor.Value
		if !isFirmPath(key) {
			continue
		}
		for values.Keyed() && len(values.Entries()) > 0 {
			key, values = key+"."+values.Entries()[0].Key, values.Entries()[0].Value
		}
		if len(values.Entries()) > 0 && !loads(factor.Key, factor.Value) && loads(key, values) {
			return factor.Value.Errorf("the keys under a factor are labels for its values; to vary %s, write that whole path as the factor", yamlfile.Quote(key))
		}
	}
	return nil
}
