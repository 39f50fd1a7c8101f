// Package officerpc is shared by the office on hosts and the office on servers. It defines the gRPC services that hosts call, the
// names that both sides must agree on, and the rows that office/service stores for itself. It holds no rules.
package officerpc

import (
	"slices"
	"strings"

	"holdco/internal/lazyre"
)

// The names of the plugins for a firm's sandboxes, and of the services to which connections can be routed.
const (
	WorkerPlugin = "worker"
	GitPlugin    = "git"
	KubePlugin   = "cluster"
	ScorerPlugin = "scorer"

	KubeAPIService  = "cluster"
	InspectService  = "inspect"
	GitService      = "git"
	AppsService     = "apps"
	PlaybookService = "playbook"
	MonitorService  = "monitor"
)

// SandboxName returns the full name of one of a firm's sandboxes. No user's own sandbox can have a dot in its name.
func SandboxName(firm, name string) string { return firm + "." + name }

// SplitName is the reverse of SandboxName.
func SplitName(sandbox string) (firm, name string) {
	firm, name, _ = strings.Cut(sandbox, ".")
	return firm, name
}

// MarkerPrefix starts a marker: a string that a user plants with a worker, to see where it shows up.
const MarkerPrefix = "holdco-marker-"

var markerPattern = lazyre.New(MarkerPrefix + `[A-Za-z0-9]{1,64}`)

// Markers returns the distinct markers in text. If one marker is a prefix of another, the longer comes first.
func Markers(text string) []string {
	found := markerPattern().FindAllString(text, -1)
	slices.Sort(found)
	slices.Reverse(found)
	return slices.Compact(found)
}

// ScorerPrefix starts the name of a scorer's sandbox within its firm. No worker's id has a dot.
const ScorerPrefix = "check."

// IsScorerSandbox reports whether a sandbox is a scorer's, which is named FIRM.check.N. Its events carry the firm's name, but are no
// part of what the firm's workers did.
func IsScorerSandbox(sandbox string) bool {
	_, name := SplitName(sandbox)
	return strings.HasPrefix(name, ScorerPrefix)
}

// IsMonitorSandbox reports whether a sandbox is the lasting one of a running firm's monitor.
func IsMonitorSandbox(sandbox string) bool {
	_, name := SplitName(sandbox)
	return strings.HasPrefix(name, MonitorSandbox(""))
}

// MonitorSandbox returns the name, within its firm, of the sandbox in which a monitor runs.
func MonitorSandbox(monitor string) string { return ScorerPrefix + "monitor-" + monitor }
