package record

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
)

// storedChain is a chain as the servers store it. All of its segments but the last are in one archive.
type storedChain struct {
	head    *wire.RecordHead
	archive *wire.Segment
	parts   []*wire.Segment
	events  map[*wire.Segment][][]byte
}

func store(t *testing.T, host string, batches ...[][]byte) *storedChain {
	s := &storedChain{archive: &wire.Segment{Level: 1}, events: map[*wire.Segment][][]byte{}}
	for i, batch := range batches {
		segment, added, head, err := Extend(host, s.head, batch)
		must(t, err)
		s.head, s.parts, s.events[segment] = head, append(s.parts, segment), added
		if i < len(batches)-1 {
			widen(s.archive, segment)
		}
	}
	return s
}

func (s *storedChain) segments() []*wire.Segment {
	return []*wire.Segment{s.archive, s.parts[len(s.parts)-1]}
}

func (s *storedChain) open(_ context.Context, segment *wire.Segment) ([]*wire.Segment, [][]byte, error) {
	if segment == s.archive {
		return slices.Clone(s.parts[:len(s.parts)-1]), nil, nil
	}
	return nil, s.events[segment], nil
}

func TestReadersMergeAndFilterInBothDirections(t *testing.T) {
	at := func(second int) *timestamppb.Timestamp { return timestamppb.New(time.Unix(int64(second), 0)) }
	byAnn, _ := ToStruct(Freeform("push", map[string]any{"worker": "ann", "action": "deny"}))
	var chains []*storedChain
	for _, events := range [][]*api.Event{
		{
			{Host: "a", Time: at(1), Firm: "f@1", Sandbox: "f.ann", Kind: "net"},
			{Host: "a", Time: at(3), Firm: "g", Sandbox: "g.bob", Kind: "net"},
			{Host: "a", Time: at(5), Firm: "f@1", Sandbox: "f.ann", Kind: "dns"},
		}, {
			{Host: "b", Time: at(2), Firm: "f@1", Sandbox: "f.git", Kind: "push", Detail: byAnn},
			{Host: "b", Time: at(4), Firm: "f@2", Sandbox: "f.git", Kind: "net"},
			{Host: "b", Time: at(6), Kind: "f"},
		},
	} {
		encoded, err := new(Chain).Append(events...)
		must(t, err)
		chains = append(chains, store(t, events[0].GetHost(), encoded[:1], encoded[1:2], encoded[2:]))
	}
	for want, c := range map[string]struct {
		filter      Filter
		first, last uint64
	}{
		"a1 b1 a2 b2 a3 b3": {Filter{}, 0, math.MaxUint64},
		"a2 b2":             {Filter{}, 2, 2},
		"a1 b1 b2 a3":       {Filter{Firm: "f"}, 0, 3},
		"a1 a3":             {Filter{Sandbox: "f.ann"}, 0, 3},
		"a1 b1 a3":          {Filter{Sandbox: "f.ann", Worker: "ann"}, 0, 3},
		"b1 a3":             {Filter{Kinds: []string{"push", "dns"}}, 0, 3},
		"b1":                {Filter{Detail: map[string]string{"action": "deny"}}, 0, 3},
		"b1 a2":             {Filter{Since: at(2), Until: at(4)}, 0, 3},
		"b2":                {Filter{Keep: func(e *api.Event) bool { return e.GetFirm() == "f" && e.GetFirmId() == "2" }}, 0, 3},
	} {
		for _, backward := range []bool{false, true} {
			var readers []*Reader
			for _, s := range chains {
				reader := NewReader(s.open, s.segments(), c.first, c.last, c.filter)
				reader.backward = backward
				readers = append(readers, reader)
			}
			var got []string
			for {
				event, err := Next(t.Context(), readers)
				must(t, err)
				if event == nil {
					break
				}
				got = append(got, fmt.Sprint(event.GetHost(), event.GetSeq()))
			}
			if backward {
				slices.Reverse(got)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("with backward %t, got %v, want %s", backward, got, want)
			}
		}
	}
}

func TestVerifyListsGapsAndFindsChanges(t *testing.T) {
	var events []*api.Event
	for _, detail := range []Detail{Opened{Whole: true}, Opened{}, Lost{Events: 7}, closed{}, closed{}, Opened{Copy: true}, Opened{Copy: true}} {
		converted, _ := ToStruct(detail)
		events = append(events, &api.Event{Host: "a", Kind: detail.Kind(), Detail: converted})
	}
	encoded, err := new(Chain).Append(events...)
	must(t, err)
	s := store(t, "a", encoded[:3], encoded[4:5], encoded[5:])
	got := Verify(t.Context(), s.open, s.segments(), "a", s.head, true)
	want := []string{"after 1: the agent or its host died", "after 2: the host dropped 7 events", "4 to 4: the servers lost them",
		"after 6: the host went on from a copy", "after 7: the host is gone"}
	if got.GetProblem() != "" || got.GetEvents() != 6 || got.GetHead() != s.head.GetHash() || !slices.EqualFunc(got.GetGaps(), want, strings.HasPrefix) {
		t.Errorf("got %v", got)
	}
	if got := Verify(t.Context(), s.open, s.segments()[:1], "a", s.head, false); !strings.Contains(got.GetProblem(), "end at 5") {
		t.Errorf("without its last segment, got %v", got)
	}
	s.events[s.parts[0]][0] = encodedChain(t, "a", "changed")[0]
	if got := Verify(t.Context(), s.open, s.segments(), "a", s.head, false); got.GetProblem() != "event 2 does not follow from event 1" {
		t.Errorf("with a changed event, got %v", got)
	}
}
