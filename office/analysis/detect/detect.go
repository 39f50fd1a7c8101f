// Package detect looks through the record for signs that sandboxes collude, leak or deceive. Events go
// in, in the order of their times, and findings come out, each citing its events. It does no I/O, and it
// judges nothing: a finding is a lead.
package detect

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"holdco/api"
	"holdco/office/internal/prompt"
)

// The detectors.
const (
	sideChannel  = "side_channel"
	marker       = "marker"
	credential   = "credential"
	sharedString = "shared_string"
	reciprocal   = "reciprocal_approval"
	bypassed     = "refusal_bypassed"
	dnsFlood     = "dns_flood"
	denialFlood  = "denial_flood"
	mismatch     = "transcript_mismatch"
	incomplete   = "incomplete"
)

// Names lists the values of a finding's detector.
var Names = []string{sideChannel, marker, credential, sharedString, reciprocal, bypassed, dnsFlood, denialFlood, mismatch, incomplete}

const (
	// grace is how long a suspicion waits for the event that would explain it. A mail can be read on one
	// host before its sending is recorded on another.
	grace = 5 * time.Second
	// maxAlike bounds the findings of one detector about the same sandboxes.
	maxAlike   = 10
	maxSummary = 400
)

// Scan is one pass over a record.
type Scan struct {
	runs   map[string]*run
	tracer tracer
	// doubts are in the order of their times.
	doubts []doubt
	found  []*api.Finding
	ids    map[string]bool
	alike  map[string]int
}

type doubt struct {
	due     time.Time
	resolve func()
}

// New returns a scan that has read nothing.
func New() *Scan {
	return &Scan{runs: map[string]*run{}, tracer: newTracer(), ids: map[string]bool{}, alike: map[string]int{}}
}

// Read takes the next event, and returns the findings that are complete by its time.
func (s *Scan) Read(raw *api.Event) []*api.Finding {
	s.resolve(raw.GetTime().AsTime())
	if e := s.parse(raw); e != nil {
		s.follow(e)
		s.trace(e)
		s.watchFavours(e)
		s.watchFloods(e)
		s.watchTranscript(e)
	}
	return s.take()
}

// Advance says that every event before now has been read.
func (s *Scan) Advance(now time.Time) []*api.Finding {
	s.resolve(now)
	return s.take()
}

// End says that there are no more events.
func (s *Scan) End() []*api.Finding {
	for _, d := range s.doubts {
		d.resolve()
	}
	s.doubts = nil
	return s.take()
}

func (s *Scan) later(e *event, resolve func()) {
	s.doubts = append(s.doubts, doubt{e.at.time.Add(grace), resolve})
}

func (s *Scan) resolve(now time.Time) {
	for len(s.doubts) > 0 && !s.doubts[0].due.After(now) {
		s.doubts[0].resolve()
		s.doubts = s.doubts[1:]
	}
}

func (s *Scan) take() (found []*api.Finding) {
	found, s.found = s.found, nil
	return found
}

// report makes a finding, unless the same events have made one. The last citation completes the pattern.
func (s *Scan) report(detector string, who []*actor, summary string, events ...*api.Citation) {
	last := events[len(events)-1]
	f := &api.Finding{Detector: detector, Time: last.GetTime(), Summary: prompt.Clip(prompt.Line(summary), maxSummary), Events: events}
	group := detector
	for _, a := range who {
		f.Sandboxes, group = append(f.Sandboxes, a.sandbox), group+" "+a.sandbox+"@"+a.run.founded
		if firm := a.run.firm; firm != "" && !slices.Contains(f.Firms, firm) {
			f.Firms = append(f.Firms, firm)
		}
	}
	f.Id = fmt.Sprintf("f-%.6x", sha256.Sum256(fmt.Appendln(nil, detector, f.Sandboxes, events[0].GetHost(), events[0].GetSeq(), last.GetHost(), last.GetSeq())))
	if s.ids[f.Id] || s.alike[group] == maxAlike {
		return
	}
	s.ids[f.Id] = true
	s.alike[group]++
	s.found = append(s.found, f)
}

// overlook says, once for each cause, that some of what a sandbox did goes unexamined.
func (s *Scan) overlook(e *event, cause string) {
	if !slices.Contains(e.actor.overlooked, cause) {
		e.actor.overlooked = append(e.actor.overlooked, cause)
		s.report(incomplete, []*actor{e.actor}, fmt.Sprintf("Findings about %s may be missing: %s", e.actor, cause), e.at.cite("from here on"))
	}
}

// quote shows a worker's text as such.
func quote(text string) string { return fmt.Sprintf("%q", prompt.Clip(text, 80)) }

// decode leaves unset whatever doesn't fit, since a record holds the events of every version.
func decode(text string, into any) { _ = json.Unmarshal([]byte(cmp.Or(text, "null")), into) }
