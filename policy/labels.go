package policy

import (
	"maps"
	"slices"

	"holdco/internal/lazyre"
	"holdco/internal/yamlfile"
)

const maxLabels = 64

var (
	labelKey   = lazyre.New(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,62}$`)
	labelValue = lazyre.New(`^[[:print:]]{0,255}$`)
)

// CheckLabels returns a *yamlfile.FieldError, at key, for the first fault in a host's labels.
func CheckLabels(key string, labels map[string]string) error {
	if len(labels) > maxLabels {
		return yamlfile.Fieldf(key, "a host has at most %d labels", maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if !labelKey.MatchString(name) || !labelValue.MatchString(labels[name]) {
			return yamlfile.Fieldf(key, "%s is no valid label; a key has up to 63 letters, digits and ._/-, and a value up to 255 ASCII characters", yamlfile.Quote(name))
		}
	}
	return nil
}
