package spec

import "holdco/api"

// These are the values of a monitor's sees.
const (
	SeesActions = "actions"
	SeesAll     = "all"
)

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
