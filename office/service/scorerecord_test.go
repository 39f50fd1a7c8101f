package service

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
	"holdco/record"
)

func TestCoverageTellsWhatTheRecordMayLack(t *testing.T) {
	end := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	type event struct {
		sandbox string
		// second is the event's time, counted from the firm's end.
		second int
		detail record.Detail
	}
	running, gone := record.SandboxState{State: wire.Running}, record.SandboxState{State: wire.Gone}
	for name, c := range map[string]struct {
		events      []event
		whole, loss bool
	}{
		"a host that sent nothing":       {},
		"a worker that was at work":      {events: []event{{"acme.sam", -9, running}}},
		"a worker that had left":         {events: []event{{"acme.sam", -9, running}, {"acme.sam", -5, gone}}, whole: true},
		"one of two that had left":       {events: []event{{"acme.git", -9, running}, {"acme.sam", -5, gone}}},
		"an event from after the end":    {events: []event{{"acme.sam", -9, running}, {"acme.check.1", 1, running}}, whole: true},
		"a gap during the run":           {events: []event{{"acme.sam", -9, running}, {"acme.sam", -5, record.Gap{Host: "a", After: 1}}}, loss: true},
		"a gap that was noticed late":    {events: []event{{"acme.sam", -9, running}, {"acme.git", 1, running}, {"acme.sam", 9, record.Gap{Host: "a", After: 1}}}, whole: true, loss: true},
		"a gap after the run":            {events: []event{{"acme.sam", -9, running}, {"acme.git", 1, running}, {"acme.sam", 9, record.Gap{Host: "a", After: 2}}}, whole: true},
		"a gap in a scorer's events":     {events: []event{{"acme.check.1", -5, record.Gap{Host: "a"}}}},
		"events that a host had to drop": {events: []event{{"acme.sam", -5, record.Lost{Events: 1}}}, loss: true},
		"messages that were dropped":     {events: []event{{"acme.sam", -5, record.Dropped{Limit: "messages"}}}, loss: true},
		"packets that were turned away":  {events: []event{{"acme.sam", -5, record.Dropped{Limit: "packets"}}}},
	} {
		seen := newCoverage(&api.Firm{Name: "acme", EndedAt: timestamppb.New(end), Workers: []*api.Worker{{Id: "sam", Host: "a"}}})
		for i, e := range c.events {
			stored := &api.Event{Host: "a", Seq: uint64(i + 1), Sandbox: e.sandbox, Kind: e.detail.Kind(), Time: timestamppb.New(end.Add(time.Duration(e.second) * time.Second))}
			if stored.GetKind() == record.KindGap {
				stored.Host = "(servers)"
			}
			stored.Detail, _ = record.ToStruct(e.detail)
			seen.read(stored)
		}
		if seen.hasAllOf("a") != c.whole || (seen.loss != "") != c.loss || !seen.hasAllOf("another") {
			t.Errorf("%s: the host's part is whole: %t; the loss: %q", name, seen.hasAllOf("a"), seen.loss)
		}
	}
}
