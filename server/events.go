package server

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/blobdir"
	"holdco/internal/wire"
)

// flushPatience is how long a listing waits for hosts to send their latest events.
const flushPatience = 3 * time.Second

func (e engine) ListEvents(r *api.ListEventsRequest, stream grpc.ServerStreamingServer[api.Event]) error {
	ctx := stream.Context()
	e.flushHosts(ctx)
	readers := map[string]*recordReader{}
	return e.state.Until(ctx, func(view *fsm.View) (bool, error) {
		var active []*recordReader
		for _, row := range view.Rows(proto.MessageName(&wire.RecordHead{}), "") {
			if readers[row.Key] == nil {
				readers[row.Key] = &recordReader{server: e.Server, filter: r, host: row.Key}
			}
			readers[row.Key].catchUp(view, row.Value.(*wire.RecordHead))
			active = append(active, readers[row.Key])
		}
		return !r.GetFollow(), merge(ctx, active, stream.Send)
	})
}

func (s *Server) flushHosts(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	var done sync.WaitGroup
	for _, host := range fsm.List[*api.Host](s.state.View(), "") {
		if agent, err := s.agentOf(host); err == nil && host.GetState() == wire.Ready {
			done.Go(func() { _, _ = agent.Flush(ctx, &emptypb.Empty{}) }) // a host that is away sends them when it is back
		}
	}
	done.Wait()
}

// merge sends the events of all hosts by time, keeping each host's own order.
func merge(ctx context.Context, readers []*recordReader, send func(*api.Event) error) error {
	for {
		var earliest *recordReader
		for _, r := range readers {
			if err := r.fill(ctx); err != nil {
				return err
			}
			if len(r.events) > 0 && (earliest == nil || r.events[0].GetTime().AsTime().Before(earliest.events[0].GetTime().AsTime())) {
				earliest = r
			}
		}
		if earliest == nil {
			return nil
		}
		if err := send(earliest.events[0]); err != nil {
			return err
		}
		earliest.events = earliest.events[1:]
	}
}

// recordReader reads one host's record, a segment at a time.
type recordReader struct {
	server   *Server
	filter   *api.ListEventsRequest
	host     string
	seen     uint64 // the last event of the segments listed so far
	segments []*wire.Segment
	events   []*api.Event
}

func (r *recordReader) catchUp(view *fsm.View, head *wire.RecordHead) {
	if head.GetSeq() == r.seen {
		return
	}
	for _, segment := range fsm.List[*wire.Segment](view, r.host+"/") {
		if segment.GetFirst() > r.seen && wanted(r.filter.GetFirm(), segment.GetFirms()...) && wanted(r.filter.GetSandbox(), segment.GetSandboxes()...) {
			r.segments = append(r.segments, segment)
		}
	}
	r.seen = head.GetSeq()
}

func wanted(filter string, values ...string) bool {
	return filter == "" || slices.Contains(values, filter)
}

// fill reads on until there is an event to send, or no segment is left.
func (r *recordReader) fill(ctx context.Context) error {
	for ; len(r.events) == 0 && len(r.segments) > 0; r.segments = r.segments[1:] {
		stored, err := r.server.readSegment(ctx, r.segments[0])
		if err != nil {
			return err
		}
		for _, data := range stored.GetEvents() {
			event := &api.Event{}
			if err := proto.Unmarshal(data, event); err != nil {
				return err
			}
			if f := r.filter; wanted(f.GetFirm(), event.GetFirm()) && wanted(f.GetSandbox(), event.GetSandbox()) && wanted(f.GetKind(), event.GetKind()) {
				r.events = append(r.events, event)
			}
		}
	}
	return nil
}

func (s *Server) readSegment(ctx context.Context, segment *wire.Segment) (*wire.Events, error) {
	file, err := s.OpenBlob(ctx, segment.GetBlob())
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	if "sha256:"+wire.EventHash(data) != segment.GetBlob().GetDigest() {
		return nil, fmt.Errorf("%s, which holds the record of %s from event %d: %w; remove it, and this server gets another's copy",
			file.Name(), segment.GetHost(), segment.GetFirst(), blobdir.ErrCorrupt)
	}
	events := &wire.Events{}
	return events, proto.Unmarshal(data, events)
}
