package record

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

// encodedChain builds a chain by hand, so that it does not depend on Chain.Append.
func encodedChain(t *testing.T, host string, kinds ...string) (events [][]byte) {
	previous := ""
	for i, kind := range kinds {
		data, err := proto.Marshal(&api.Event{Host: host, Seq: uint64(i + 1), Kind: kind, Previous: previous})
		if err != nil {
			t.Fatal(err)
		}
		events, previous = append(events, data), Hash(data)
	}
	return events
}

func TestRecordOnlyGrows(t *testing.T) {
	own := encodedChain(t, "a", "one", "two", "three", "four")
	_, _, head, err := Extend("a", nil, own[:2])
	if err != nil {
		t.Fatal(err)
	}
	if segment, added, _, err := Extend("a", head, own); err != nil || len(added) != 2 || segment.GetFirst() != 3 {
		t.Errorf("a repeat added %d events from %d, with the error %v", len(added), segment.GetFirst(), err)
	}
	if segment, _, _, err := Extend("a", head, own[3:]); err != nil || !segment.GetAfterGap() {
		t.Errorf("a gap is not marked: %v, with the error %v", segment, err)
	}
	for name, events := range map[string][][]byte{
		"a gap within":     {own[2], encodedChain(t, "a", "one", "two", "three", "four", "five")[4]},
		"a changed past":   encodedChain(t, "a", "ONE", "two", "three"),
		"another host's":   encodedChain(t, "b", "one", "two", "three")[2:],
		"something broken": {{0xff}},
	} {
		if _, _, _, err := Extend("a", head, events); err == nil {
			t.Errorf("%s was taken", name)
		}
	}
}

func TestSegmentsAreArchivedByCountOrSize(t *testing.T) {
	run := func(count int, level int32, size int) []*wire.Segment {
		return slices.Repeat([]*wire.Segment{{Level: level, Event: make([]byte, size)}}, count)
	}
	for name, c := range map[string]struct {
		rows  []*wire.Segment
		count int
		level int32
	}{
		"few and small":           {run(archiveCount-1, 0, 1), 0, 0},
		"many":                    {slices.Concat(run(3, 1, 1), run(archiveCount+5, 0, 1)), archiveCount, 0},
		"large together":          {slices.Concat(run(4, 1, archiveBytes/3), run(1, 0, 1)), 3, 1},
		"one large of each level": {slices.Concat(run(1, 1, 2*archiveBytes), run(1, 0, 2*archiveBytes)), 0, 0},
	} {
		_, start, end := NextArchive(c.rows)
		got := c.rows[start:end]
		if len(got) != c.count || slices.ContainsFunc(got, func(s *wire.Segment) bool { return s.GetLevel() != c.level }) {
			t.Errorf("%s: %d are archived, want %d, all of level %d", name, len(got), c.count, c.level)
		}
	}
}

func TestFindFork(t *testing.T) {
	own, forked := encodedChain(t, "a", "one", "two", "three", "four"), encodedChain(t, "a", "one", "TWO", "three", "four")
	stored := store(t, "a", own[:1], own[1:3])
	for name, c := range map[string]struct {
		batch  [][]byte
		forked bool
		shared uint64
	}{
		"the next event":          {batch: own[3:]},
		"a repeat of old events":  {batch: own[:2]},
		"a repeat and a new one":  {batch: own},
		"a fork within the batch": {forked, true, 1},
		"a fork before the batch": {forked[3:], true, 3},
	} {
		fork, err := FindFork(t.Context(), stored.open, stored.segments, stored.head, c.batch)
		if err != nil || (fork != nil) != c.forked || fork.GetShared() != c.shared {
			t.Errorf("%s: the fork is %v, with the error %v", name, fork, err)
		}
	}
}

func TestABroadArchiveIsStillSkippedByFirm(t *testing.T) {
	archiveOf := func(firms int, more ...*wire.Segment) *wire.Segment {
		archive := &wire.Segment{Level: 1}
		for _, part := range more {
			widen(archive, part)
		}
		for i := range firms {
			name := fmt.Sprint("f", i)
			widen(archive, &wire.Segment{Firms: []string{name}, Sandboxes: []string{name + ".a", name + ".b", name + ".c"}})
		}
		return archive
	}
	for name, c := range map[string]struct {
		archive *wire.Segment
		skipped bool
	}{
		"too many sandboxes":         {archiveOf(100), true},
		"too many firms":             {archiveOf(2 * maxArchiveSubjects), false},
		"a part that lists no firms": {archiveOf(100, &wire.Segment{Broad: true}), false},
	} {
		own, other := Filter{Firm: "f7", Sandbox: "f7.a"}, Filter{Firm: "other"}
		if !c.archive.GetBroad() || !own.mayMatchSegment(c.archive) || other.mayMatchSegment(c.archive) == c.skipped {
			t.Errorf("%s: %v", name, c.archive)
		}
	}
}
