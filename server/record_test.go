package server

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

func chain(t *testing.T, host string, kinds ...string) (events [][]byte) {
	previous := ""
	for i, kind := range kinds {
		data, err := proto.Marshal(&api.Event{Host: host, Seq: uint64(i + 1), Kind: kind, Previous: previous})
		if err != nil {
			t.Fatal(err)
		}
		events, previous = append(events, data), wire.EventHash(data)
	}
	return events
}

func TestRecordOnlyGrows(t *testing.T) {
	own := chain(t, "a", "one", "two", "three", "four")
	_, _, head, err := extend("a", nil, own[:2])
	if err != nil {
		t.Fatal(err)
	}
	if segment, added, _, err := extend("a", head, own); err != nil || len(added) != 2 || segment.GetFirst() != 3 {
		t.Errorf("a repeat added %d events from %d, with the error %v", len(added), segment.GetFirst(), err)
	}
	if segment, _, _, err := extend("a", head, own[3:]); err != nil || !segment.GetAfterGap() {
		t.Errorf("a gap is not marked: %v, with the error %v", segment, err)
	}
	for name, events := range map[string][][]byte{
		"a gap within":     {own[2], chain(t, "a", "one", "two", "three", "four", "five")[4]},
		"a changed past":   chain(t, "a", "ONE", "two", "three"),
		"another host's":   chain(t, "b", "one", "two", "three")[2:],
		"something broken": {{0xff}},
	} {
		if _, _, _, err := extend("a", head, events); err == nil {
			t.Errorf("%s was taken", name)
		}
	}
}

func TestSegmentsAreShelvedByCountOrSize(t *testing.T) {
	run := func(count int, level int32, size int) []*fsm.Row {
		return slices.Repeat([]*fsm.Row{{Value: &wire.Segment{Level: level, Event: make([]byte, size)}}}, count)
	}
	for name, c := range map[string]struct {
		rows  []*fsm.Row
		count int
		level int32
	}{
		"few and small":           {run(shelfSize-1, 0, 1), 0, 0},
		"many":                    {slices.Concat(run(3, 1, 1), run(shelfSize+5, 0, 1)), shelfSize, 0},
		"large together":          {slices.Concat(run(4, 1, shelfBytes/3), run(1, 0, 1)), 3, 1},
		"one large of each level": {slices.Concat(run(1, 1, 2*shelfBytes), run(1, 0, 2*shelfBytes)), 0, 0},
	} {
		got := fsm.Values[*wire.Segment](shelvable(c.rows))
		if len(got) != c.count || slices.ContainsFunc(got, func(s *wire.Segment) bool { return s.GetLevel() != c.level }) {
			t.Errorf("%s: %d are shelved, want %d, all of level %d", name, len(got), c.count, c.level)
		}
	}
}
