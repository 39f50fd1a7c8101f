package server

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

// flushPatience is how long a listing waits for hosts to send their latest events.
const flushPatience = 3 * time.Second

func (e engine) ListEvents(r *api.ListEventsRequest, stream grpc.ServerStreamingServer[api.Event]) error {
	ctx := stream.Context()
	r.WithDeleted = r.GetWithDeleted() && OwnFirm(ctx) == ""
	stream.SetTrailer(metadata.MD{rpc.BehindKey: e.flushHosts(ctx)})
	return e.ReadStoredEvents(ctx, r, stream.Send)
}

// ReadEvents is ListEvents for an extension, which checks the caller's rights. It names the hosts whose
// latest events may be missing.
func (s *Server) ReadEvents(ctx context.Context, r *api.ListEventsRequest, send func(*api.Event) error) (behind []string, err error) {
	behind = s.flushHosts(ctx)
	return behind, s.ReadStoredEvents(ctx, r, send)
}

// ReadStoredEvents is ReadEvents without asking the hosts for their latest.
func (s *Server) ReadStoredEvents(ctx context.Context, r *api.ListEventsRequest, send func(*api.Event) error) error {
	if since, until := r.GetSince(), r.GetUntil(); since != nil && until != nil && since.AsTime().After(until.AsTime()) {
		return status.Error(codes.InvalidArgument, "since is later than until, so no event could match; swap them, as in --since 2h --until 1h")
	}
	readers := map[string]*recordReader{}
	var own EventTest
	if r.GetWithDeleted() {
		own = anyEvent
	}
	return s.state.Until(ctx, func(view *fsm.View) (_ bool, err error) {
		if own == nil {
			own, err = s.eventsOf(ctx, view, r.GetFirm(), r.GetSandbox())
		}
		if err != nil || own == nil {
			return !r.GetFollow(), err
		}
		var active []*recordReader
		for _, row := range chains(view) {
			if readers[row.Key] == nil {
				readers[row.Key] = &recordReader{server: s, filter: r, own: own, host: row.Key}
			}
			readers[row.Key].catchUp(view, row.Value.(*wire.RecordHead))
			active = append(active, readers[row.Key])
		}
		return !r.GetFollow(), merge(ctx, active, send)
	})
}

// flushHosts has the hosts ship their latest events, and names those that may still hold some.
func (s *Server) flushHosts(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, flushPatience)
	defer cancel()
	hosts := fsm.List[*api.Host](s.state.View(), "")
	behind := make([]string, len(hosts))
	var done sync.WaitGroup
	for i, host := range hosts {
		behind[i] = host.GetName()
		if agent, err := s.agentOf(host); err == nil && host.GetState() != wire.Down {
			done.Go(func() {
				if _, err := agent.Flush(ctx, &emptypb.Empty{}); err == nil {
					behind[i] = ""
				}
			})
		}
	}
	done.Wait()
	return slices.DeleteFunc(behind, func(name string) bool { return name == "" })
}

// merge sends the events of all hosts by time, keeping each host's own order.
func merge(ctx context.Context, readers []*recordReader, send func(*api.Event) error) error {
	for {
		var earliest *recordReader
		for _, r := range readers {
			if err := r.fill(ctx); err != nil {
				return err
			}
			if r.event != nil && (earliest == nil || r.event.GetTime().AsTime().Before(earliest.event.GetTime().AsTime())) {
				earliest = r
			}
		}
		if earliest == nil {
			return nil
		}
		if err := send(earliest.event); err != nil {
			return err
		}
		earliest.event = nil
	}
}

// recordReader reads one host's record, a segment at a time.
type recordReader struct {
	server *Server
	filter *api.ListEventsRequest
	own    EventTest
	host   string
	// listed is the last event of the segments that were taken from the FSM, and read that of those opened.
	listed, read uint64
	segments     []*wire.Segment
	encoded      [][]byte
	// event is the next that the filter asks for, or nil. Only it is decoded, since that takes many times its size.
	event *api.Event
}

func (r *recordReader) catchUp(view *fsm.View, head *wire.RecordHead) {
	if head.GetSeq() != r.listed {
		r.segments, r.read, r.listed = fsm.List[*wire.Segment](view, r.host+"/"), r.listed, head.GetSeq()
	}
}

// matches reports whether a segment may hold events that the filter asks for, whatever their kind.
func matches(f *api.ListEventsRequest, s *wire.Segment) bool {
	return (s.GetBroad() || wanted(f.GetFirm(), s.GetFirms()...) && wanted(f.GetSandbox(), s.GetSandboxes()...)) &&
		(f.GetSince() == nil || !s.GetLatest().AsTime().Before(f.GetSince().AsTime())) &&
		(f.GetUntil() == nil || s.GetEarliest().AsTime().Before(f.GetUntil().AsTime()))
}

func wanted(filter string, values ...string) bool {
	return filter == "" || slices.Contains(values, filter)
}

// mentions turns most events away without the cost of decoding them, since Protobuf keeps text as it is.
func mentions(encoded []byte, texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !bytes.Contains(encoded, []byte(text)) })
}

// fill reads on until there is an event to send, or no segment is left.
func (r *recordReader) fill(ctx context.Context) error {
	for r.event == nil && len(r.encoded)+len(r.segments) > 0 {
		if len(r.encoded) > 0 {
			if err := r.decodeNext(); err != nil {
				return err
			}
			continue
		}
		segment := r.segments[0]
		if r.segments = r.segments[1:]; segment.GetLast() <= r.read || !matches(r.filter, segment) {
			continue
		}
		parts, encoded, err := r.server.openSegment(ctx, segment)
		if err != nil {
			return err
		}
		if parts != nil {
			r.segments = slices.Concat(parts, r.segments)
		}
		r.encoded = encoded
	}
	return nil
}

// decodeNext takes the first of the encoded events, and keeps it if the filter asks for it.
func (r *recordReader) decodeNext() error {
	data := r.encoded[0]
	r.encoded[0] = nil // A follower may wait long for the next segment.
	r.encoded = r.encoded[1:]
	if !mentions(data, r.filter.GetFirm(), r.filter.GetSandbox(), r.filter.GetKind()) {
		return nil
	}
	event, err := decodeEvent(data)
	if err == nil && matches(r.filter, stretchOf(event)) && wanted(r.filter.GetKind(), event.GetKind()) && r.own(event) {
		r.event = event
	}
	return err
}

// openSegment returns the segments below one, or else its events.
func (s *Server) openSegment(ctx context.Context, segment *wire.Segment) (parts []*wire.Segment, events [][]byte, err error) {
	switch {
	case segment.GetEvent() != nil:
		return nil, [][]byte{segment.GetEvent()}, nil
	case segment.GetShelf() != nil:
		var shelved *fsm.View
		if shelved, err = s.Unshelve(ctx, segment.GetShelf()); err == nil {
			return fsm.List[*wire.Segment](shelved, ""), nil, nil
		}
	default:
		var data []byte
		var stored wire.Events
		if data, err = s.readBlob(ctx, segment.GetBlob()); err == nil {
			err = proto.Unmarshal(data, &stored)
			events = stored.GetEvents()
		}
	}
	if err != nil {
		return nil, nil, status.Errorf(status.Code(err), "events %d to %d of %s can't be read: %s",
			segment.GetFirst(), segment.GetLast(), segment.GetHost(), status.Convert(err).Message())
	}
	return nil, events, nil
}
