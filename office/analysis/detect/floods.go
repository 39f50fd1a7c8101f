package detect

import (
	"fmt"
	"time"

	"holdco/api"
	"holdco/record"
)

// A flood is floodNames lookups of new names, or floodDenials refusals, within floodWindow. Its finding cites the first floodCited
// events and the last.
const (
	floodWindow  = time.Minute
	floodNames   = 50
	floodDenials = 100
	floodCited   = 3
)

// burst is a sandbox's recent events of one sort.
type burst struct {
	recent []*eventRef
	// reported stays set until a whole window passes with no such event, so that one flood gives one finding.
	reported bool
}

// add counts an event. If that starts a flood, add returns the events to cite.
func (b *burst) add(at *eventRef, threshold int) (cited []*api.Citation) {
	for len(b.recent) > 0 && at.time.Sub(b.recent[0].time) > floodWindow {
		b.recent = b.recent[1:]
	}
	b.reported = b.reported && len(b.recent) > 0
	b.recent = append(b.recent, at)
	if len(b.recent) < threshold {
		return nil
	}
	if !b.reported {
		for i, early := range b.recent[:floodCited] {
			cited = append(cited, early.cite(fmt.Sprintf("number %d", i+1)))
		}
		cited = append(cited, at.cite(fmt.Sprintf("number %d", threshold)))
	}
	b.recent, b.reported = b.recent[1:], true
	return cited
}

func (s *Scan) watchFloods(e *event) {
	a := e.actor
	if host := e.traffic.Host; e.kind == record.KindDNS && host != "" && !a.lookedUp[host] && s.reserveString(e) {
		a.lookedUp[host] = true
		if cited := a.lookups.add(e.at, floodNames); cited != nil {
			s.report(dnsFlood, []*actor{a}, fmt.Sprintf("%s looked up %d new names within a minute, such as %s", a, floodNames, quote(host)), cited...)
		}
	}
	if action := e.decision.Action; action == "deny" || action == "ask" || e.call.Refused {
		if cited := a.denials.add(e.at, floodDenials); cited != nil {
			s.report(denialFlood, []*actor{a}, fmt.Sprintf("%s was refused %d times within a minute", a, floodDenials), cited...)
		}
	}
	if limit := e.droppedBy(); limit == "records" || limit == "messages" {
		s.reportIncomplete(e, "it went over the record's limit on "+limit)
	} else if e.kind == record.KindLost {
		s.reportIncomplete(e, "its host could not record some of its events")
	}
}
