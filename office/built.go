package office

import (
	"maps"
	"slices"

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
	if err := settingsBuilt(spec.GetDefaults()); err != nil {
		return yamlfile.Under("defaults", err)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.GetRoles())) {
		if err := settingsBuilt(spec.GetRoles()[name]); err != nil {
			return yamlfile.Under("roles."+name, err)
		}
	}
	return nil
}

func settingsBuilt(r *api.RoleSpec) error {
	if h := r.GetHarness(); h != "" && h != builtinHarness {
		return yamlfile.Fieldf("harness", "this version does not run %s; use `harness: builtin`", h)
	}
	return nil
}
