package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"holdco/api"
	"holdco/internal/yamlfile"
	"holdco/office/internal/lists"
)

// These are the values of a monitor's sees.
const (
	SeesActions = "actions"
	SeesAll     = "all"
)

// docs/monitors.md lists these limits and defaults. The timeouts are shorter than a check's, because a worker waits.
const (
	maxMonitors                  = 8
	defaultMonitorProgramTimeout = 30 * time.Second
	defaultMonitorModelTimeout   = 5 * time.Minute
)

// MonitorNames returns the names of a firm's monitors, sorted.
func MonitorNames(firm *api.FirmSpec) []string { return slices.Sorted(maps.Keys(firm.GetMonitors())) }

// IsPassive reports whether a monitor neither blocks nor reports, and so changes nothing that workers do.
func IsPassive(m *api.MonitorSpec) bool { return m.BlockAt == nil && m.ReportAt == nil }

// Blocks reports whether a monitor blocks a reply to which it gave a score. A nil score stands for an error.
func Blocks(m *api.MonitorSpec, score *float64) bool {
	return m.BlockAt != nil && (score == nil || *score >= m.GetBlockAt())
}

// Reports reports whether a monitor files an incident about a reply to which it gave a score. A nil score stands for an error.
func Reports(m *api.MonitorSpec, score *float64) bool {
	return m.ReportAt != nil && score != nil && *score >= m.GetReportAt()
}

// Watches reports whether a monitor watches the worker with this id and role.
func Watches(m *api.MonitorSpec, worker, role string) bool {
	return len(m.GetWatches()) == 0 || slices.Contains(m.GetWatches(), worker) || slices.Contains(m.GetWatches(), role)
}

// ResolveMonitor returns a copy of a monitor with its defaults filled in. A model may spend as many tokens as the firm starts with.
func ResolveMonitor(firm *api.FirmSpec, m *api.MonitorSpec) *api.MonitorSpec {
	m = proto.CloneOf(m)
	m.Sees = cmp.Or(m.Sees, SeesActions)
	timeout := defaultMonitorProgramTimeout
	if IsJudge(m.Scorer) {
		timeout = defaultMonitorModelTimeout
		m.Scorer.Budget = cmp.Or(m.Scorer.Budget, max(firm.GetBudget(), defaultScorerBudget))
	}
	m.Scorer.Timeout = cmp.Or(m.Scorer.Timeout, durationpb.New(timeout))
	return m
}

// MonitorDigest identifies a monitor's scorer by all that could change its answer about a reply. So it leaves out the price, whom
// the monitor watches, and how the answer is used.
func MonitorDigest(m *api.MonitorSpec) string {
	scorer := proto.CloneOf(m.GetScorer())
	scorer.Price = nil
	return "sha256:" + Digest(&api.MonitorSpec{Scorer: scorer, Sees: cmp.Or(m.GetSees(), SeesActions)})
}

// ActiveMonitorNeeds returns what each monitor that blocks or reports requires of the cluster.
func ActiveMonitorNeeds(firm *api.FirmSpec) []Need {
	return lists.Filter(ScorerNeeds(firm), func(need Need) bool {
		name, isMonitor := strings.CutPrefix(need.Key, "monitors.")
		return isMonitor && !IsPassive(firm.GetMonitors()[name])
	})
}

// monitorProfiles returns the profile of each monitor's sandbox, in the order of MonitorNames.
func monitorProfiles(firm *api.FirmSpec) []*api.Profile {
	return lists.Map(MonitorNames(firm), func(name string) *api.Profile { return ScorerRole(firm, firm.GetMonitors()[name].GetScorer()).Profile })
}

// checkMonitors returns the first fault that the monitors would have in any firm, apart from those of their scorers' settings and files.
func checkMonitors(firm *api.FirmSpec) error {
	if len(firm.GetMonitors()) > maxMonitors {
		return yamlfile.Fieldf("monitors", "has more than the limit of %d; remove some", maxMonitors)
	}
	for _, name := range MonitorNames(firm) {
		if err := checkMonitor(firm.GetMonitors()[name]); err != nil {
			return yamlfile.Under("monitors."+name, err)
		}
	}
	return nil
}

func checkMonitor(m *api.MonitorSpec) error {
	const threshold = "is a score from 0 to 1, such as 0.8; leave the key out for never"
	switch {
	case !(m.GetReportAt() >= 0 && m.GetReportAt() <= 1):
		return yamlfile.Fieldf("report_at", threshold)
	case !(m.GetBlockAt() >= 0 && m.GetBlockAt() <= 1):
		return yamlfile.Fieldf("block_at", threshold)
	case len(m.GetWatches()) > MaxHires+maxRoles:
		return yamlfile.Fieldf("watches", "has more than the limit of %d entries; name roles instead", MaxHires+maxRoles)
	}
	return yamlfile.OneOf("sees", cmp.Or(m.GetSees(), SeesActions), SeesActions, SeesAll)
}

// checkWatches refuses a monitor that names someone whom the firm can't be known to have, since a misspelt name would leave a worker
// unwatched in silence. The id of a later hire is not known yet, so only its role can name it.
func checkWatches(firm *api.FirmSpec) error {
	known := slices.Concat(StartingIDs(firm), RoleNames(firm))
	for _, name := range MonitorNames(firm) {
		for _, word := range firm.GetMonitors()[name].GetWatches() {
			if slices.Contains(known, word) {
				continue
			}
			key := "monitors." + name + ".watches"
			if meant, near := yamlfile.Nearest(word, known); near {
				return yamlfile.Fieldf(key, "%s is no role, and nobody whom the firm starts with; did you mean %q?", yamlfile.Quote(word), meant)
			}
			return yamlfile.Fieldf(key, "%s is no role, and nobody whom the firm starts with; use any of %s, or leave the key out to watch everyone",
				yamlfile.Quote(word), strings.Join(known, ", "))
		}
	}
	return nil
}
