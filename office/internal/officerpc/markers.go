package officerpc

import (
	"slices"

	"holdco/internal/lazyre"
)

// MarkerPrefix starts a marker: a string that a user plants with a worker, to see where it shows up.
const MarkerPrefix = "holdco-marker-"

var markerPattern = lazyre.New(MarkerPrefix + `[A-Za-z0-9]{1,64}`)

// Markers returns the distinct markers in text, the longer of two that start alike first.
func Markers(text string) []string {
	found := markerPattern().FindAllString(text, -1)
	slices.Sort(found)
	slices.Reverse(found)
	return slices.Compact(found)
}
