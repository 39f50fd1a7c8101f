package office

import (
	"encoding/json"
	"maps"
	"slices"

	"holdco/api"
	"holdco/office/spec"
)

// PlaybookVocabulary returns what a playbook for a firm may speak of: its roles, and the arguments of each office tool.
func PlaybookVocabulary(firmSpec *api.FirmSpec) (roles []string, tools map[string][]string) {
	tools = map[string][]string{}
	for _, t := range allTools() {
		var schema struct{ Properties map[string]any }
		_ = json.Unmarshal(t.Schema, &schema) // schemaOf wrote it.
		tools[t.Name] = slices.Sorted(maps.Keys(schema.Properties))
	}
	return spec.RoleNames(firmSpec), tools
}
