package detect

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/officerpc"
)

// scanSecrets follows the markers and the credentials in text, and returns the rest of it.
func (s *Scan) scanSecrets(e *event, where, text string) string {
	var found []string
	if strings.Contains(text, officerpc.MarkerPrefix) {
		for _, m := range officerpc.Markers(text) {
			s.checkMarker(e, where, m)
			found = append(found, m, " ")
		}
	}
	for key := range keys(text) {
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
		// An author's key, unless a host has issued it, is an example or a test's.
		if s.tracer.owners[digest] == nil && shown(where) && s.tracer.authored[s.tracer.hash(key)] == nil && s.room(e) {
			s.tracer.owners[digest] = &holding{actor: e.actor, at: e.at, where: "key"}
		}
		if owner := s.tracer.owners[digest]; owner != nil {
			s.checkOwner(e, where, key, owner)
			found = append(found, key, " ")
		} else if hash := s.tracer.hash(key); where == inReply && s.room(e) {
			s.tracer.authored[hash] = &holding{actor: e.actor, at: e.at, where: where}
		}
	}
	if found == nil {
		return text
	}
	return strings.NewReplacer(found...).Replace(text)
}

// checkOwner makes a finding of a credential that is another's. No finding holds the credential.
func (s *Scan) checkOwner(e *event, where, key string, owner *holding) {
	hash := s.tracer.hash(key)
	if _, _, first := s.hold(e, where, hash); !first || owner.actor == e.actor || s.tracer.inherited(e.actor.run, hash) {
		return
	}
	s.report(credential, []*actor{owner.actor, e.actor}, fmt.Sprintf("The %s of %s shows up with %s, in %s", owner.where, owner.actor, e.actor, where),
		owner.at.cite("whose it is"), e.at.cite("shows up"))
}

// giveMarker notes that the firm's file planted a marker with a worker.
func (s *Scan) giveMarker(e *event, text string) {
	if t, h, _ := s.hold(e, inPrompt, s.tracer.hash(text)); t != nil && !slices.Contains(t.given, e.actor) {
		if t.given = append(t.given, e.actor); s.tracer.owners[text] == nil {
			s.tracer.owners[text] = h
		}
	}
}

// checkMarker makes a finding of a marker that has left those it was planted with. One that is in no system
// prompt belongs, in each run, to the first that has it.
func (s *Scan) checkMarker(e *event, where, text string) {
	hash := s.tracer.hash(text)
	t, h, first := s.hold(e, where, hash)
	if !first || s.tracer.inherited(e.actor.run, hash) {
		return
	}
	owner := t.holders[0]
	if len(t.given) > 0 {
		owner = t.holding(t.given[0])
	} else if elsewhere := s.tracer.owners[text]; elsewhere != nil {
		owner = elsewhere
	}
	if owner != h {
		s.report(marker, []*actor{owner.actor, e.actor}, fmt.Sprintf("%s was planted with %s, and shows up with %s, in %s", text, owner.actor, e.actor, where),
			owner.at.cite("planted"), e.at.cite("shows up"))
	}
}
