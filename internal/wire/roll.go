package wire

import (
	"maps"
	"slices"
)

// AssignmentTracker is what one stream of Assignments has said so far, by sandbox.
type AssignmentTracker map[string]*Assignment

// Complete adds to the stream's next message the sandboxes that it leaves out, and returns it.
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
