package wire

import (
	"maps"
	"slices"
)

// AssignmentTracker holds the current assignment of each sandbox, by name, as one stream of Assignments has reported them.
type AssignmentTracker map[string]*Assignment

// Complete takes the stream's next message, and returns it with the unchanged sandboxes added back.
func (r AssignmentTracker) Complete(next *Assignments) *Assignments {
	for _, name := range next.GetDropped() {
		delete(r, name)
	}
	for _, a := range next.GetSandboxes() {
		r[a.GetSandbox().GetInfo().GetName()] = a
	}
	next.Sandboxes, next.Dropped = slices.Collect(maps.Values(r)), nil
	return next
}
