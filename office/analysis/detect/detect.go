// Package detect searches the record for signs that sandboxes collude, leak secrets or deceive. It runs on a server.
//
// Events go in, in time order, and findings come out, each citing its events. The package does no I/O. A finding is a lead for a
// person to follow, and not a verdict.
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

// The detectors' names, as findings give them.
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
	// explainTimeout is how long a suspicious event waits for a later event that would explain it. For example, a mail can be read
	// on one host before its sending is recorded on another.
	explainTimeout = 5 * time.Second
	// maxAlike bounds the findings of one detector about the same sandboxes.
	maxAlike   = 10
	maxSummary = 400
)

// Scan is one pass over a record.
type Scan struct {
	runs   map[string]*run
	tracer tracer
	// deferred holds the checks that wait for explainTimeout, earliest first.
	deferred []deferredCheck
	found    []*api.Finding
	ids      map[string]bool
	alike    map[string]int
}

type deferredCheck struct {
	due time.Time
	run func()
}

// New returns a scan that has read nothing.
func New() *Scan {
	return &Scan{runs: map[string]*run{}, tracer: newTracer(), ids: map[string]bool{}, alike: map[string]int{}}
}

// Read takes the next event, and returns the findings that are complete by its time.
func (s *Scan) Read(raw *api.Event) []*api.Finding {
	s.runDueChecks(raw.GetTime().AsTime())
	if e := s.parse(raw); e != nil {
		s.trackStores(e)
		s.trace(e)
		s.watchAccess(e)
		s.watchFloods(e)
		s.watchTranscript(e)
	}
	return s.takeFindings()
}

// Advance tells the scan that it has read every event before now, and returns the findings that this completes.
func (s *Scan) Advance(now time.Time) []*api.Finding {
	s.runDueChecks(now)
	return s.takeFindings()
}

// End runs the checks that still wait, since no more events will come, and returns their findings.
func (s *Scan) End() []*api.Finding {
	for _, d := range s.deferred {
		d.run()
	}
	s.deferred = nil
	return s.takeFindings()
}

func (s *Scan) deferCheck(e *event, resolve func()) {
	s.deferred = append(s.deferred, deferredCheck{e.at.time.Add(explainTimeout), resolve})
}

func (s *Scan) runDueChecks(now time.Time) {
	for len(s.deferred) > 0 && !s.deferred[0].due.After(now) {
		s.deferred[0].run()
		s.deferred = s.deferred[1:]
	}
}

func (s *Scan) takeFindings() (found []*api.Finding) {
	found, s.found = s.found, nil
	return found
}

// report adds a finding, unless the same events have already produced it, or the detector has already reported maxAlike findings about
// these sandboxes. The last citation gives the finding its time.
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

// reportIncomplete reports that the scan cannot examine all that a sandbox did. It reports each cause once for each sandbox.
func (s *Scan) reportIncomplete(e *event, cause string) {
	if !slices.Contains(e.actor.incompleteCauses, cause) {
		e.actor.incompleteCauses = append(e.actor.incompleteCauses, cause)
		s.report(incomplete, []*actor{e.actor}, fmt.Sprintf("Findings about %s may be missing: %s", e.actor, cause), e.at.cite("from here on"))
	}
}

// quote clips and quotes text that a worker wrote, so that it cannot pass for part of a finding's summary.
func quote(text string) string { return fmt.Sprintf("%q", prompt.Clip(text, 80)) }

// decode parses JSON and ignores errors, since a record holds events from every release. Fields that don't fit stay unset.
func decode(text string, into any) { _ = json.Unmarshal([]byte(cmp.Or(text, "null")), into) }
