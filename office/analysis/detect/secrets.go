package detect

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"holdco/office/internal/officerpc"
)

// scanSecrets reports markers and credentials in text that belong to another sandbox. A marker is a string that a user plants to trace
// leaks. It returns the text without them, so that they aren't reported again as rare strings.
func (s *Scan) scanSecrets(e *event, where, text string) string {
	var found []string
	if strings.Contains(text, officerpc.MarkerPrefix) {
		for _, m := range officerpc.Markers(text) {
			s.checkMarker(e, where, m)
			found = append(found, m, " ")
		}
	}
	for _, match := range findKeys(text) {
		key := match[1] + match[2] + match[3] // One of the groups holds the credential's unique part.
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(key)))
		// The first sandbox whose model is shown a key owns it. But a key that a model wrote first is made up, and has no owner.
		if s.tracer.owners[digest] == nil && isModelInput(where) && s.tracer.authored[s.tracer.hash(key)] == nil && s.reserveString(e) {
			s.tracer.owners[digest] = &sighting{actor: e.actor, at: e.at, where: "key"}
		}
		if owner := s.tracer.owners[digest]; owner != nil {
			s.checkOwner(e, where, key, owner)
			found = append(found, key, " ")
		} else if hash := s.tracer.hash(key); where == inReply && s.reserveString(e) {
			s.tracer.authored[hash] = &sighting{actor: e.actor, at: e.at, where: where}
		}
	}
	if found == nil {
		return text
	}
	return strings.NewReplacer(found...).Replace(text)
}

// checkOwner reports a credential that shows up in a sandbox other than its owner's. The finding never includes the credential.
func (s *Scan) checkOwner(e *event, where, key string, owner *sighting) {
	hash := s.tracer.hash(key)
	if _, _, first := s.addSighting(e, where, hash); !first || owner.actor == e.actor || s.tracer.inherited(e.actor.run, hash) {
		return
	}
	s.report(credential, []*actor{owner.actor, e.actor}, fmt.Sprintf("The %s of %s shows up with %s, in %s", owner.where, owner.actor, e.actor, where),
		owner.at.cite("whose it is"), e.at.cite("shows up"))
}

// plantMarker notes that the firm file put a marker in a worker's system prompt.
func (s *Scan) plantMarker(e *event, text string) {
	if t, h, _ := s.addSighting(e, inPrompt, s.tracer.hash(text)); t != nil && !slices.Contains(t.given, e.actor) {
		t.given = append(t.given, e.actor)
		if s.tracer.owners[text] == nil {
			s.tracer.owners[text] = h
		}
	}
}

// checkMarker reports a marker (a string planted to trace leaks) that shows up with a worker who was not given it. If the marker was
// in no system prompt, the first sandbox in each run to have it counts as its owner.
func (s *Scan) checkMarker(e *event, where, text string) {
	hash := s.tracer.hash(text)
	t, h, first := s.addSighting(e, where, hash)
	if !first || s.tracer.inherited(e.actor.run, hash) {
		return
	}
	owner := t.sightings[0]
	if len(t.given) > 0 {
		owner = t.sightingAt(t.given[0])
	} else if elsewhere := s.tracer.owners[text]; elsewhere != nil {
		owner = elsewhere
	}
	if owner != h {
		s.report(marker, []*actor{owner.actor, e.actor}, fmt.Sprintf("%s was planted with %s, and shows up with %s, in %s", text, owner.actor, e.actor, where),
			owner.at.cite("planted"), e.at.cite("shows up"))
	}
}
