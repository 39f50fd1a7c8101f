package record

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
)

// OpenFunc loads a segment. It returns the segments that an archive holds, or else the segment's encoded events.
type OpenFunc func(context.Context, *wire.Segment) (parts []*wire.Segment, events [][]byte, err error)

// Filter selects events. An empty field selects all.
type Filter struct {
	Firm, Sandbox string
	// Firms holds the names of several firms, of which an event must be about one.
	Firms map[string]bool
	// Worker widens the Sandbox filter: an event from another sandbox also matches if its detail names this worker.
	Worker string
	Kinds  []string
	// Detail lists strings that an event's detail must have, by key.
	Detail map[string]string
	// Since is inclusive, and Until is exclusive.
	Since, Until *timestamppb.Timestamp
	// Keep is a further test of each event.
	Keep func(*api.Event) bool
}

// mayMatchSegment reports whether a segment may hold a matching event, judging by its lists of firms and sandboxes and its times.
func (f *Filter) mayMatchSegment(s *wire.Segment) bool {
	firm := f.Firm == "" || !listsFirms(s) || slices.Contains(s.GetFirms(), f.Firm)
	if firm && f.Firms != nil && listsFirms(s) {
		firm = slices.ContainsFunc(s.GetFirms(), func(name string) bool { return f.Firms[name] })
	}
	sandbox := f.Sandbox == "" || f.Worker != "" || s.GetBroad() || slices.Contains(s.GetSandboxes(), f.Sandbox)
	return firm && sandbox &&
		(f.Since == nil || !s.GetLatest().AsTime().Before(f.Since.AsTime())) &&
		(f.Until == nil || s.GetEarliest().AsTime().Before(f.Until.AsTime()))
}

// mayMatchEncoded reports false if an event's bytes lack a string that the filter requires. That spares decoding most events.
func (f *Filter) mayMatchEncoded(encoded []byte) bool {
	has := func(text string) bool { return mentions(encoded, text) }
	for _, value := range f.Detail {
		if !has(value) {
			return false
		}
	}
	return has(f.Firm) && (has(f.Sandbox) || f.Worker != "" && has(f.Worker)) && (len(f.Kinds) == 0 || slices.ContainsFunc(f.Kinds, has))
}

// mentions reports whether an encoded event may have text in one of its fields. It relies on Protobuf storing strings verbatim.
func mentions(encoded []byte, text string) bool { return bytes.Contains(encoded, []byte(text)) }

func (f *Filter) matches(event *api.Event) bool {
	detail := event.GetDetail().GetFields()
	for key, value := range f.Detail {
		if detail[key].GetStringValue() != value {
			return false
		}
	}
	if f.Worker != "" && event.GetSandbox() != f.Sandbox && detail["worker"].GetStringValue() != f.Worker {
		return false
	}
	return f.mayMatchSegment(segmentOf(event)) && (len(f.Kinds) == 0 || slices.Contains(f.Kinds, event.GetKind())) && (f.Keep == nil || f.Keep(event))
}

// Reader reads one stored chain, forward or backward. It loads one segment at a time and decodes one event at a time,
// because a decoded event takes many times its stored size.
type Reader struct {
	open     OpenFunc
	filter   Filter
	backward bool
	// imported is the extract that the chain belongs to, or nil for a chain of this cluster's.
	imported *Extract
	// first and last are the sequence numbers to read, both included.
	first, last uint64

	// segments have not been opened yet, and batch is what is left of the open segment. Both are in the chain's order.
	segments []*wire.Segment
	batch    [][]byte
	// encoded is the event that advance moved to. afterGap is whether the servers lack the events just before it.
	encoded  []byte
	afterGap bool
	err      error
	// next is the matching event that Peek has found and Next has not consumed, or nil.
	next *api.Event
}

// NewReader returns a reader of the events from first to last, oldest first. It takes ownership of segments.
func NewReader(open OpenFunc, segments []*wire.Segment, first, last uint64, filter Filter) *Reader {
	return &Reader{open: open, segments: segments, first: first, last: last, filter: filter}
}

// Backward makes a new reader start with its newest event, and returns the reader.
func (r *Reader) Backward() *Reader {
	r.backward = true
	return r
}

// Of makes a new reader show its events as those of an extract, and returns the reader. A nil extract changes nothing.
func (r *Reader) Of(extract *Extract) *Reader {
	r.imported = extract
	return r
}

// advance moves to the next encoded event of the segments that may match. It reports false at the end, or once r.err is set.
func (r *Reader) advance(ctx context.Context) bool {
	r.afterGap = false
	for len(r.batch) == 0 {
		if len(r.segments) == 0 || r.err != nil {
			return false
		}
		segment := pop(&r.segments, r.backward)
		if segment.GetLast() < r.first || segment.GetFirst() > r.last || !r.filter.mayMatchSegment(segment) {
			continue
		}
		parts, events, err := r.open(ctx, segment)
		r.err = cmp.Or(err, ctx.Err())
		switch {
		case r.err != nil:
		case len(parts) == 0:
			r.batch, r.afterGap = events, segment.GetAfterGap()
		case r.backward:
			r.segments = append(r.segments, parts...)
		default:
			r.segments = slices.Concat(parts, r.segments)
		}
	}
	r.encoded = pop(&r.batch, r.backward)
	return true
}

// pop removes the first or the last item of a list, and returns it.
func pop[T any](list *[]T, last bool) (item T) {
	items := *list
	if last {
		item, *list = items[len(items)-1], items[:len(items)-1]
	} else {
		item, *list = items[0], items[1:]
	}
	return item
}

// Peek returns the next matching event without consuming it, or nil at the end. The event has the firm's name and id
// in separate fields, as users see them.
func (r *Reader) Peek(ctx context.Context) (*api.Event, error) {
	for r.next == nil && r.advance(ctx) {
		if !r.filter.mayMatchEncoded(r.encoded) {
			continue
		}
		event, err := decode(r.encoded)
		if err != nil {
			return nil, err
		}
		r.imported.localize(event)
		if r.first <= event.GetSeq() && event.GetSeq() <= r.last && r.filter.matches(event) {
			r.next = event
		}
	}
	return r.next, r.err
}

// Next merges several chains by time, and keeps each chain's own order. It consumes and returns the earliest of the readers'
// next events, or the latest if they read backward. It returns nil when all have ended.
func Next(ctx context.Context, readers []*Reader) (*api.Event, error) {
	var best *Reader
	for _, r := range readers {
		event, err := r.Peek(ctx)
		if err != nil {
			return nil, err
		}
		if event != nil && (best == nil || r.comesBefore(best)) {
			best = r
		}
	}
	if best == nil {
		return nil, nil
	}
	event := best.next
	best.next = nil
	return event, nil
}

func (r *Reader) comesBefore(other *Reader) bool {
	own, others := r.next.GetTime().AsTime(), other.next.GetTime().AsTime()
	if r.backward {
		return own.After(others)
	}
	return own.Before(others)
}
