// Package wire holds the messages that nodes store and send each other. None is part of the public
// API; all outlive a release, so a field's number is never used again.
package wire

import (
	"fmt"

	"holdco/api"
	"holdco/internal/models"
)

// A sandbox's states, in the order that it can pass through them.
const (
	Waiting  = "waiting"
	Starting = "starting"
	Running  = "running"
	// Paused leads back to Running too.
	Paused = "paused"
	// Moving is the way back to Waiting, and so to a new epoch, from a host that may still be running it.
	Moving   = "moving"
	Failed   = "failed"
	Deleting = "deleting"
	// Gone is only ever reported: the row is deleted on hearing it.
	Gone = "gone"
)

// A host's states.
const (
	Joining = "joining"
	Ready   = "ready"
	Down    = "down"
	// Removing is a host that is locked out, until its lease is sure to have ended.
	Removing = "removing"
	// Draining is how a ready host is shown while it is being emptied. It is never stored.
	Draining = "draining"
	// Silent, Unreachable and Holding are kinds of a ready host's fault, and Broken is for a driver's failure. They too are
	// only shown as states.
	Silent      = "silent"
	Unreachable = "unreachable"
	Holding     = "holding"
	Broken      = "broken"
)

// HostImage is the image that stands for the host's own programs.
const HostImage = "host"

// PlacementOf names s as its present host holds it.
func PlacementOf(s *api.Sandbox) *Placement {
	return &Placement{Name: s.GetName(), Id: s.GetId(), Epoch: s.GetEpoch()}
}

// Key tells a placement from every other, of this sandbox too.
func (p *Placement) Key() string { return fmt.Sprintf("%s-%d", p.GetId(), p.GetEpoch()) }

// Leaving reports whether a sandbox's host is to destroy it.
func Leaving(s *api.Sandbox) bool { return s.GetState() == Moving || s.GetState() == Deleting }

// Started reports whether a sandbox has come up on its host, and is meant to be there still.
func Started(s *api.Sandbox) bool { return s.GetState() == Running || s.GetState() == Paused }

// Builtin is the program that a host gives to a firm's sandboxes, whatever their image.
const Builtin = "holdco-builtin"

// NotedPrograms are those of which images and hosts say whether they have them. With sh among them, a list
// is empty only where nobody looked.
var NotedPrograms = append([]string{"sh", "git"}, models.Programs()...)
