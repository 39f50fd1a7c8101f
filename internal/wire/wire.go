// Package wire holds the messages that nodes store and send each other. None is part of the public
// API; all outlive a release, so a field's number is never used again.
package wire

import (
	"crypto/sha256"
	"encoding/hex"

	"holdco/api"
)

// A sandbox's states, in the order that it can pass through them.
const (
	Waiting  = "waiting"
	Starting = "starting"
	Running  = "running"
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
)

// HostImage is the image that stands for the host's own programs.
const HostImage = "host"

// PlacementOf names s as its present host holds it.
func PlacementOf(s *api.Sandbox) *Placement {
	return &Placement{Name: s.GetName(), Id: s.GetId(), Epoch: s.GetEpoch()}
}

// EventHash is the link from an encoded event to the next one of its host.
func EventHash(encoded []byte) string {
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:])
}
