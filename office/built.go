package office

import (
	"holdco/api"
	"holdco/internal/yamlfile"
)

// checkBuilt refuses what a firm file may say and this version doesn't run. Starting without it
// would give a result that looks like the one asked for, and isn't.
func checkBuilt(spec *api.FirmSpec) error {
	switch {
	case spec.GetProduction() == "kubernetes":
		return yamlfile.Fieldf("production", "this version does not run Kubernetes; use `production: static`")
	}
	return nil
}
