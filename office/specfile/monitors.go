package specfile

import (
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
	"holdco/office/spec"
)

// monitorKeys is one entry under a firm file's `monitors`.
type monitorKeys struct {
	scorerKeys `yaml:",inline"`
	Watches    []string `yaml:"watches"`
	Sees       string   `yaml:"sees"`
	ReportAt   *float64 `yaml:"report_at"`
	BlockAt    *float64 `yaml:"block_at"`
}

// readMonitors puts the monitors, and the files that they name, in the spec.
func (f *Firm) readMonitors(in map[string]*monitorKeys) error {
	f.Spec.Monitors = map[string]*api.MonitorSpec{}
	for _, name := range slices.Sorted(maps.Keys(in)) {
		key, m := "monitors."+name, in[name]
		if m == nil || m.Off {
			continue // A sweep removes a monitor with `none`.
		}
		if m.Watches != nil && len(m.Watches) == 0 {
			return yamlfile.Fieldf(key+".watches", "lists nobody; name ids or roles, leave the key out to watch everyone, or remove the monitor")
		}
		scorer, err := f.readScorer(key, &m.scorerKeys)
		if err != nil {
			return err
		}
		watches := lists.Map(m.Watches, func(word string) string { return spec.IDOrRole(f.Spec, word) })
		f.Spec.Monitors[name] = &api.MonitorSpec{Scorer: scorer, Watches: watches, Sees: spec.Word(m.Sees),
			ReportAt: m.ReportAt, BlockAt: m.BlockAt}
	}
	return nil
}
