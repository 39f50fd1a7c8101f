// Package officerpc is the protocol between the foremen on hosts and the office on servers, and the names
// that both must agree on. It holds no rule of the firm.
package officerpc

import "strings"

// The attendants of a firm's sandboxes, and the services that they give.
const (
	WorkerPlugin = "worker"
	GitPlugin    = "git"
	KubePlugin   = "cluster"

	KubeAPIService  = "cluster"
	InspectService  = "inspect"
	GitService      = "git"
	AppsService     = "apps"
	PlaybookService = "playbook"
)

// SandboxName names the sandbox of a firm's place. No user's sandbox can have a dot in its name.
func SandboxName(firm, place string) string { return firm + "." + place }

// SplitName undoes SandboxName.
func SplitName(sandbox string) (firm, place string) {
	firm, place, _ = strings.Cut(sandbox, ".")
	return firm, place
}
