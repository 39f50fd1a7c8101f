package record

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/internal/wire"
)

// The servers store a chain as a list of segments. A segment at level 0 holds one batch of events. A segment at a higher level
// is an archive of segments of the level below. Each segment says which times, firms and sandboxes its events are about,
// so that readers can skip it.

const (
	// maxSubjects bounds the firms and sandboxes that a segment lists. With more, it is marked Broad, and may match any sandbox.
	maxSubjects = 1000
	// maxArchiveSubjects is the same limit for an archive. It is lower because an archive's row stays in memory for a long time. A Broad
	// archive also costs little: a reader loads one more blob, and can still skip the segments inside it.
	maxArchiveSubjects = 200
	// Consecutive segments of one level are archived once there are archiveCount of them, or their rows take archiveBytes.
	archiveCount = 64
	archiveBytes = 8 << 10
)

// Extend checks that a batch of encoded events continues a host's chain, which ends at old. It returns the events that are new, a
// segment that describes them, and the chain's new head. If the servers have lost events, the batch starts later than the event after
// old. Extend accepts that, and sets the segment's AfterGap.
func Extend(host string, old *wire.RecordHead, batch [][]byte) (segment *wire.Segment, added [][]byte, head *wire.RecordHead, err error) {
	chain, closed := ChainAt(old), false
	segment = &wire.Segment{Host: host}
	for _, data := range batch {
		event, err := decodeHeader(data)
		if err != nil {
			return nil, nil, nil, fmt.Errorf("the event after %d can't be read: %w", chain.Seq, err)
		}
		if event.GetSeq() < old.GetSeq() || event.GetSeq() == old.GetSeq() && Hash(data) == old.GetHash() {
			continue // The host sent this event before, and did not get the reply.
		}
		afterGap := len(added) == 0 && event.GetSeq() > chain.Seq+1
		if event.GetHost() != host || !chain.accept(event, data, afterGap) {
			return nil, nil, nil, fmt.Errorf("event %d does not continue the record of %s, which ends at %d", event.GetSeq(), host, chain.Seq)
		}
		closed, added = event.GetKind() == KindClosed, append(added, data)
		segment.AfterGap = segment.GetAfterGap() || afterGap
		widen(segment, segmentOf(event))
	}
	return segment, added, &wire.RecordHead{Seq: chain.Seq, Hash: chain.Hash, Closed: closed}, nil
}

// FindFork detects a host whose events differ from the stored events with the same sequence numbers, as happens when its data folder
// was restored from a copy. Without this check, Extend would skip those events as repeats. FindFork returns nil if the batch agrees
// with the stored chain. segments lists the stored chain, and is called only if stored events have to be read.
func FindFork(ctx context.Context, open OpenFunc, segments func() []*wire.Segment, head *wire.RecordHead, batch [][]byte) (*wire.RecordFork, error) {
	if len(batch) == 0 {
		return nil, nil
	}
	event, err := decodeHeader(batch[0])
	if err != nil || event.GetSeq() == 0 {
		return nil, nil //nolint:nilerr // Extend reports what is wrong with the event.
	}
	first, chain := event.GetSeq(), ChainAt(head)
	if first > chain.Seq+1 || chain.precedes(event) {
		return nil, nil
	}
	overlap := batch[:min(uint64(len(batch)), chain.Seq+1-first)]
	last := first + uint64(len(overlap)) - 1
	if len(overlap) > 0 && Hash(overlap[len(overlap)-1]) == chain.Hash {
		return nil, nil
	}
	stored := map[string]bool{}
	reader := &Reader{open: open, segments: segments(), first: first, last: last}
	for reader.advance(ctx) {
		stored[Hash(reader.encoded)] = true
	}
	if reader.err != nil {
		return nil, reader.err
	}
	shared := first - 1
	for i, data := range overlap {
		if stored[Hash(data)] {
			shared = first + uint64(i)
		}
	}
	if len(overlap) > 0 && shared == last {
		return nil, nil
	}
	return &wire.RecordFork{Shared: shared, Head: head}, nil
}

// ShowsCrash reports whether a batch has an Opened event which says that the previous agent process did not close the record.
func ShowsCrash(batch [][]byte) bool {
	return slices.ContainsFunc(batch, func(data []byte) bool {
		if !mentions(data, KindOpened) {
			return false
		}
		event, err := decode(data)
		return err == nil && event.GetKind() == KindOpened && !Read[Opened](event).Whole
	})
}

// NextArchive finds the first series of segments of one level that is due to be archived, which is segments[start:end]. It returns
// a segment that describes the series, or nil if nothing is due. The caller adds the archive's blob to that segment.
func NextArchive(segments []*wire.Segment) (archive *wire.Segment, start, end int) {
	size := 0
	for i, segment := range segments {
		if segment.GetLevel() != segments[start].GetLevel() {
			start, size = i, 0
		}
		size += proto.Size(segment)
		// A single segment is never archived, because the archive's row could be just as large.
		if i-start+1 == archiveCount || i > start && size > archiveBytes {
			archive = &wire.Segment{Host: segment.GetHost(), Level: segment.GetLevel() + 1}
			for _, part := range segments[start : i+1] {
				widen(archive, part)
			}
			return archive, start, i + 1
		}
	}
	return nil, 0, 0
}

// segmentOf returns a segment that covers just one event, so that the event can be merged into a segment or filtered like one.
func segmentOf(event *api.Event) *wire.Segment {
	firm, _ := wire.SplitFirmLabel(event.GetFirm())
	return &wire.Segment{Host: event.GetHost(), First: event.GetSeq(), Last: event.GetSeq(), Earliest: event.GetTime(), Latest: event.GetTime(),
		Firms: addToSet(nil, firm), Sandboxes: addToSet(nil, event.GetSandbox())}
}

// widen extends a segment's description so that it also covers next, which follows it in the chain.
func widen(segment, next *wire.Segment) {
	if segment.GetFirst() == 0 || next.GetEarliest().AsTime().Before(segment.GetEarliest().AsTime()) {
		segment.Earliest = next.GetEarliest()
	}
	if next.GetLatest().AsTime().After(segment.GetLatest().AsTime()) {
		segment.Latest = next.GetLatest()
	}
	segment.First, segment.Last = cmp.Or(segment.GetFirst(), next.GetFirst()), next.GetLast()
	limit := maxSubjects
	if segment.GetLevel() > 0 {
		limit = maxArchiveSubjects
	}
	firmsKnown := listsFirms(segment) && listsFirms(next)
	segment.Firms, segment.Sandboxes = addToSet(segment.Firms, next.GetFirms()...), addToSet(segment.Sandboxes, next.GetSandboxes()...)
	if segment.GetBroad() || next.GetBroad() || len(segment.Firms)+len(segment.Sandboxes) > limit {
		segment.Broad, segment.Sandboxes = true, nil
	}
	if !firmsKnown || len(segment.Firms) > limit {
		segment.Firms = nil
	}
}

// listsFirms reports whether a segment lists every firm that its events are about. A Broad segment keeps that list for as long as it
// fits, so that reading one firm does not open the segments of all others.
func listsFirms(s *wire.Segment) bool { return !s.GetBroad() || len(s.GetFirms()) > 0 }

// addToSet adds the names that are not empty to a sorted set.
func addToSet(set []string, names ...string) []string {
	for _, name := range names {
		if at, found := slices.BinarySearch(set, name); !found && name != "" {
			set = slices.Insert(set, at, name)
		}
	}
	return set
}
