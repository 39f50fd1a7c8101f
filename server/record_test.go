package server

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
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
