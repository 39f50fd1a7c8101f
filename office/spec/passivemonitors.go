package spec

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

// A passive monitor changes nothing that workers do. So, like a check, it is part of how a firm is scored, and can be added after the run.
// A monitor that blocks or reports is called active here.

// monitorsThat returns the monitors that are passive, or those that are not. It returns nil if there are none.
func monitorsThat(passive bool, all map[string]*api.MonitorSpec) map[string]*api.MonitorSpec {
	some := maps.Clone(all)
	maps.DeleteFunc(some, func(_ string, m *api.MonitorSpec) bool { return IsPassive(m) != passive })
	if len(some) == 0 {
		return nil
	}
	return some
}

// WithoutPassiveMonitors returns a firm's spec without them. It is the same spec if that has none.
func WithoutPassiveMonitors(firm *api.FirmSpec) *api.FirmSpec {
	if monitorsThat(true, firm.GetMonitors()) == nil {
		return firm
	}
	firm = proto.CloneOf(firm)
	firm.Monitors = monitorsThat(false, firm.Monitors)
	return firm
}

// IDOrRole returns the role that a word names, or else the id of the starting worker whom it names, by id or by name.
func IDOrRole(firm *api.FirmSpec, word string) string {
	if slices.Contains(RoleNames(firm), Word(word)) {
		return Word(word)
	}
	return cmp.Or(StartingID(firm, word), Word(word))
}

// WithWatchesByID returns a copy of a scoring in which each monitor's watches are the ids and roles that they stand for in a firm. A file
// of checks may name workers as a firm file does, and need not say who they are.
func WithWatchesByID(firm *api.FirmSpec, scoring *api.Scoring) *api.Scoring {
	scoring = proto.CloneOf(scoring)
	for _, m := range scoring.GetMonitors() {
		m.Watches = watchesByID(firm, m)
	}
	return scoring
}

func watchesByID(firm *api.FirmSpec, m *api.MonitorSpec) []string {
	return lists.Map(m.GetWatches(), func(word string) string { return IDOrRole(firm, word) })
}

// SameWatches reports whether two values of a monitor's watches differ only in their order.
func SameWatches(a, b []string) bool {
	return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Compact(slices.Sorted(slices.Values(b))))
}

func sameMonitor(a, b *api.MonitorSpec) bool {
	use := func(m *api.MonitorSpec) *api.MonitorSpec {
		return &api.MonitorSpec{ReportAt: m.ReportAt, BlockAt: m.BlockAt}
	}
	if a == nil || b == nil {
		return a == b
	}
	return MonitorDigest(a) == MonitorDigest(b) && SameWatches(a.GetWatches(), b.GetWatches()) && proto.Equal(use(a), use(b))
}

// CheckAddedMonitors returns the first of a request's monitors by which firms that have run can't be scored. They are one firm, or a
// sweep's cells. AddScoring passes over the active ones, so that the file from which the firms were made can be given again.
func CheckAddedMonitors(firms []*api.FirmSpec, added map[string]*api.MonitorSpec) error {
	for _, name := range slices.Sorted(maps.Keys(added)) {
		m, first := proto.CloneOf(added[name]), firms[0].GetMonitors()[name]
		m.Watches = watchesByID(firms[0], m)
		var had, varied, taken bool
		for _, firm := range firms {
			own := firm.GetMonitors()[name]
			sameScorer := own != nil && MonitorDigest(own) == MonitorDigest(m)
			had = had || sameScorer
			varied = varied || !sameMonitor(own, first)
			taken = taken || own != nil && !IsPassive(own) && !sameScorer
		}
		key := "monitors." + name
		switch {
		case IsPassive(m) && taken:
			return yamlfile.Fieldf(key, "a monitor of this name blocked or reported while the workers ran, so its result can't be replaced; give this one another name")
		case IsPassive(m), had && (varied || sameMonitor(first, m)):
		case m.BlockAt != nil:
			return yamlfile.Fieldf(key+".block_at", activeRefusal)
		default:
			return yamlfile.Fieldf(key+".report_at", activeRefusal)
		}
	}
	return nil
}

const activeRefusal = "the workers ran without this monitor as it now is, and one that blocks or reports would have changed what they did; " +
	"remove `block_at` and `report_at` to get its scores, or run the firm again with it"
