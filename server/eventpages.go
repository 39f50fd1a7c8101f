package server

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/paging"
	"holdco/internal/wire"
)

// PageEvents has a cursor that holds, for each host, the seq to go on from. A time would not do: hosts'
// clocks differ, and may step back.
func (e engine) PageEvents(ctx context.Context, r *api.PageEventsRequest) (*api.EventPage, error) {
	readers, err := e.backReaders(ctx, r)
	if err != nil {
		return nil, err
	}
	page := &api.EventPage{}
	for size := 0; ; {
		var latest *backReader
		for _, reader := range readers {
			if err := reader.fill(ctx); err != nil {
				return nil, err
			}
			if reader.event != nil && (latest == nil || reader.event.GetTime().AsTime().After(latest.event.GetTime().AsTime())) {
				latest = reader
			}
		}
		if latest == nil {
			return page, nil
		}
		if len(page.Events) == paging.Limit(r.GetLimit()) || size > paging.MaxBytes {
			break
		}
		size += proto.Size(latest.event)
		page.Events, latest.event = append(page.Events, latest.event), nil
	}
	cursor := url.Values{}
	for _, reader := range readers {
		if reader.event != nil {
			cursor.Set(reader.event.GetHost(), strconv.FormatUint(reader.event.GetSeq(), 10))
		}
	}
	page.Next = cursor.Encode()
	return page, nil
}

func (s *Server) backReaders(ctx context.Context, r *api.PageEventsRequest) ([]*backReader, error) {
	badCursor := status.Error(codes.InvalidArgument, "that is no cursor; pass the next of the page before, or leave it out")
	view, from := s.state.View(), map[string]uint64{}
	cursor, err := url.ParseQuery(r.GetCursor())
	if err != nil {
		return nil, badCursor
	}
	for host := range cursor {
		if from[host], err = strconv.ParseUint(cursor.Get(host), 10, 64); err != nil {
			return nil, badCursor
		}
	}
	if len(cursor) == 0 {
		for _, row := range chains(view) {
			from[row.Key] = row.Value.(*wire.RecordHead).GetSeq()
		}
	}
	own, err := s.eventsOf(ctx, view, r.GetFirm(), r.GetSandbox())
	if err != nil || own == nil {
		return nil, err
	}
	var readers []*backReader
	for _, host := range slices.Sorted(maps.Keys(from)) {
		readers = append(readers, &backReader{server: s, filter: r, own: own, from: from[host], segments: fsm.List[*wire.Segment](view, host+"/")})
	}
	return readers, nil
}

// backReader reads one host's record from an event towards its start, a segment at a time.
type backReader struct {
	server   *Server
	filter   *api.PageEventsRequest
	own      EventTest
	from     uint64
	segments []*wire.Segment
	encoded  [][]byte
	// event is the next that the filter asks for, or nil.
	event *api.Event
}

func (r *backReader) fill(ctx context.Context) error {
	subject := &api.ListEventsRequest{Firm: r.filter.GetFirm(), Sandbox: r.filter.GetSandbox(), Since: r.filter.GetSince()}
	if r.filter.GetWorker() != "" {
		subject.Sandbox = "" // wants sees to it
	}
	for r.event == nil && len(r.encoded)+len(r.segments) > 0 {
		if last := len(r.encoded) - 1; last >= 0 {
			data := r.encoded[last]
			if r.encoded = r.encoded[:last]; !r.mayWant(data) {
				continue
			}
			event, err := decodeEvent(data)
			if err != nil {
				return err
			}
			if matches(subject, stretchOf(event)) && r.wants(event) && r.own(event) {
				r.event = event
			}
			continue
		}
		segment := r.segments[len(r.segments)-1]
		if r.segments = r.segments[:len(r.segments)-1]; segment.GetFirst() > r.from || !matches(subject, segment) {
			continue
		}
		parts, encoded, err := r.server.openSegment(ctx, segment)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		r.segments, r.encoded = append(r.segments, parts...), encoded
	}
	return nil
}

func (r *backReader) mayWant(data []byte) bool {
	has := func(text string) bool { return mentions(data, text) }
	for _, value := range r.filter.GetDetail() {
		if !has(value) {
			return false
		}
	}
	kinds := r.filter.GetKinds()
	whose := has(r.filter.GetSandbox()) || r.filter.GetWorker() != "" && has(r.filter.GetWorker())
	return has(r.filter.GetFirm()) && whose && (len(kinds) == 0 || slices.ContainsFunc(kinds, has))
}

func (r *backReader) wants(event *api.Event) bool {
	for key, value := range r.filter.GetDetail() {
		if event.GetDetail().GetFields()[key].GetStringValue() != value {
			return false
		}
	}
	if worker := r.filter.GetWorker(); worker != "" && event.GetSandbox() != r.filter.GetSandbox() &&
		event.GetDetail().GetFields()["worker"].GetStringValue() != worker {
		return false
	}
	kinds := r.filter.GetKinds()
	return event.GetSeq() <= r.from && (len(kinds) == 0 || slices.Contains(kinds, event.GetKind()))
}
