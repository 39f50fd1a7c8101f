// Package wire holds the messages that servers store, and that servers and agents send each other. They are not part of the public
// API. They do outlive a release, so a field's number is never reused.
package wire

import (
	"crypto/ed25519"
	"fmt"
	"maps"
	"slices"
	"strings"

	"holdco/api"
	"holdco/internal/models"
)

// These are a sandbox's states, in the order that it can pass through them.
const (
	Waiting  = "waiting"
	Starting = "starting"
	Running  = "running"
	// A Paused sandbox can also go back to Running.
	Paused = "paused"
	// Moving means that the sandbox is leaving its host, which may still be running it. Afterwards the sandbox is Waiting again.
	Moving   = "moving"
	Failed   = "failed"
	Deleting = "deleting"
	// Gone is reported by a host but never stored. The server then deletes or requeues the sandbox's row.
	Gone = "gone"
)

// These are a host's states.
const (
	Joining = "joining"
	Ready   = "ready"
	Down    = "down"
	// Removing means that the host is locked out of the cluster, but its lease may not have ended yet.
	Removing = "removing"
	// Draining is shown for a ready host that is being emptied. It is never stored.
	Draining = "draining"
	// Silent, Unreachable and Holding are the kinds of fault that a ready host can have. Holding means that its work waits for
	// disk space. Broken means that one of its drivers has failed. These four are shown as states, but never stored as one.
	Silent      = "silent"
	Unreachable = "unreachable"
	Holding     = "holding"
	Broken      = "broken"
)

// HostImage is the image that stands for the host's own programs.
const HostImage = "host"

// PlacementOf returns a sandbox's current placement.
func PlacementOf(s *api.Sandbox) *Placement {
	return &Placement{Name: s.GetName(), Id: s.GetId(), Epoch: s.GetEpoch()}
}

// Key returns a string that is unique to this placement, even among the placements of the same sandbox.
func (p *Placement) Key() string { return fmt.Sprintf("%s-%d", p.GetId(), p.GetEpoch()) }

// AllRoutes returns the routes of a sandbox's guest, and those of its plugin.
func AllRoutes(w *Wiring) []*Route { return slices.Concat(w.GetRoutes(), w.GetHostRoutes()) }

// Leaving reports whether a sandbox's host must destroy it.
func Leaving(s *api.Sandbox) bool { return s.GetState() == Moving || s.GetState() == Deleting }

// Started reports whether a sandbox has come up on its host, and is meant to stay there.
func Started(s *api.Sandbox) bool { return s.GetState() == Running || s.GetState() == Paused }

// Builtin is the program that a host gives to a firm's sandboxes, whatever their image.
const Builtin = "holdco-builtin"

// NotedPrograms are the programs that each image and host is checked for. Every image and host has sh, so if one reports none of these
// programs, it was never checked.
var NotedPrograms = append([]string{"sh", "git"}, models.Programs()...)

// FirmLabel joins a firm's name and id. A host is given the label as a sandbox's firm, and writes it in the sandbox's events. So
// even an agent that knows nothing of ids keeps apart the events of two firms with the same name.
func FirmLabel(name, id string) string {
	if id == "" {
		return name
	}
	return name + "@" + id
}

// SplitFirmLabel undoes FirmLabel.
func SplitFirmLabel(label string) (name, id string) {
	name, id, _ = strings.Cut(label, "@")
	return name, id
}

// AssignmentTracker holds the current assignment of each sandbox, by name, as one stream of Assignments has reported them.
type AssignmentTracker map[string]*Assignment

// Complete takes the stream's next message, which lists only changes, and returns it with the unchanged sandboxes filled in.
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

// Sign sets the request's public key, and adds a signature which proves that the sender holds the private key.
func (r *JoinRequest) Sign(key ed25519.PrivateKey) {
	r.PublicKey = key.Public().(ed25519.PublicKey)
	r.Signature = ed25519.Sign(key, r.signedText())
}

// Signed reports whether the request was made by the holder of its public key.
func (r *JoinRequest) Signed() bool {
	return len(r.GetPublicKey()) == ed25519.PublicKeySize && ed25519.Verify(r.GetPublicKey(), r.signedText(), r.GetSignature())
}

// signedText includes the token's secret, so that a signature is not valid with another token, or in another cluster.
func (r *JoinRequest) signedText() []byte {
	return fmt.Appendf(nil, "holdco join 1\n%q %q %x", r.GetRole(), r.GetName(), r.GetSecret())
}
