package officerpc

import (
	"slices"

	"holdco/internal/lazyre"
)

// Kinds of event that foremen record for the detectors.
const (
	// KindWorker says who a sandbox's worker is, each time that its host takes it up.
	KindWorker = "worker"
	// KindDecision is the decision on an access request, before the turn in which the asker hears of it.
	KindDecision = "decision"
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
