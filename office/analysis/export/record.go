package export

import (
	"context"
	"slices"
	"time"

	"holdco/api"
	"holdco/office/internal/events"
	"holdco/office/internal/officerpc"
	"holdco/record"
)

// This file reads a firm's events, for every format of export.

// readRecord passes to read each of the firm's events but those of scorers' sandboxes. It adds to missing what the record lacks,
// and to answers what monitors said.
func (s *Source) readRecord(ctx context.Context, missing *caveats, answers *verdicts, read func(*api.Event) error) error {
	behind, err := s.ReadEvents(ctx, func(event *api.Event) error {
		answers.read(event)
		if officerpc.IsScorerSandbox(event.GetSandbox()) {
			return nil
		}
		missing.noteLoss(event)
		return read(event)
	})
	for _, host := range behind {
		missing.add("The host " + host + " did not answer, so its latest events may be missing")
	}
	return err
}

// caveats lists the reasons why an export may be incomplete.
type caveats []string

func (c *caveats) add(text string) {
	if !slices.Contains(*c, text) {
		*c = append(*c, text)
	}
}

func (c *caveats) noteLoss(event *api.Event) {
	switch event.GetKind() {
	case record.KindLost:
		c.add("The host " + event.GetHost() + " could not record some events of " + event.GetSandbox() + "; its record_dropped events count them")
	case record.KindGap:
		gap := record.Read[record.Gap](event)
		c.add("Some events from the host " + gap.Host + " may be lost, since " + gap.Reason +
			"; the record_gap events say when, and for which sandboxes")
	}
}

// verdict is a monitor's answer about one reply.
type verdict struct {
	events.Monitor
	time time.Time
}

// verdicts collects the answers that are behind a firm's monitors' results.
type verdicts struct {
	results  map[string]*api.MonitorResult
	byWorker map[string][]verdict
	// position finds an answer in its worker's list.
	position map[question]int
}

// question is what a verdict answers.
type question struct{ monitor, worker, request string }

func newVerdicts(firm *api.Firm) *verdicts {
	return &verdicts{results: firm.GetMonitors(), byWorker: map[string][]verdict{}, position: map[question]int{}}
}

// read takes a firm's next event. It skips the answer of a monitor that another of the same name has since replaced. If a
// monitor was asked about one reply again, as after an error, it keeps the later answer.
func (v *verdicts) read(event *api.Event) {
	if event.GetKind() != events.KindMonitor {
		return
	}
	answer := record.Read[events.Monitor](event)
	if event.GetDetail().GetFields()["score"] == nil { // Read gives 0 for an absent score, and an error must never pass for that.
		answer.Score = nil
	}
	if present := v.results[answer.Monitor].GetScorer(); present != "" && present != answer.Scorer {
		return
	}
	asked, given := question{answer.Monitor, answer.Worker, answer.Request}, verdict{answer, event.GetTime().AsTime()}
	if at, again := v.position[asked]; again {
		v.byWorker[answer.Worker][at] = given
		return
	}
	v.position[asked], v.byWorker[answer.Worker] = len(v.byWorker[answer.Worker]), append(v.byWorker[answer.Worker], given)
}
