package server

import (
	"context"
	"crypto/rand"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/lazyre"
	"holdco/internal/paging"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/record"
)

// This file serves users' calls about the record: ListEvents, PageEvents, VerifyEvents and RecordRun.

// flushTimeout is how long a listing waits for hosts to send their latest events.
const flushTimeout = 3 * time.Second

// EventTest reports whether an event belongs to one particular firm. The firm's name in the event is not enough to tell, because a
// deleted firm may have had the same name.
type EventTest func(*api.Event) bool

func anyEvent(*api.Event) bool { return true }

// firmEventTest returns an EventTest for the firm that has the given name now. If no firm has the name, the test accepts the
// events of deleted firms that had it. A caller whose token is limited to one firm must not see those events, and gets nil.
func (s *Server) firmEventTest(ctx context.Context, view *fsm.View, firm, sandbox string) (EventTest, error) {
	if owner, _, owned := strings.Cut(sandbox, "."); firm == "" && owned { // Only a firm's sandboxes are named FIRM.NAME.
		firm = owner
	}
	if firm == "" {
		return anyEvent, nil
	}
	test, err := s.extension.FirmEvents(ctx, view, firm)
	if test == nil && OwnFirm(ctx) == "" {
		return anyEvent, err
	}
	return test, err
}

func (e engine) ListEvents(r *api.ListEventsRequest, stream grpc.ServerStreamingServer[api.Event]) error {
	ctx := stream.Context()
	r.WithDeleted = r.GetWithDeleted() && OwnFirm(ctx) == ""
	stream.SetTrailer(metadata.MD{rpc.BehindKey: e.hostsBehind(ctx, r.GetFirm())})
	return e.ReadStoredEvents(ctx, r, stream.Send)
}

// ReadEvents passes events to send, as ListEvents does. It is for an extension, which must first check that its caller may see them.
// It returns the names of the hosts whose latest events may be missing.
func (s *Server) ReadEvents(ctx context.Context, r *api.ListEventsRequest, send func(*api.Event) error) (behind []string, err error) {
	behind = s.hostsBehind(ctx, r.GetFirm())
	return behind, s.ReadStoredEvents(ctx, r, send)
}

// ReadStoredEvents is ReadEvents without first asking the hosts for their latest events.
func (s *Server) ReadStoredEvents(ctx context.Context, r *api.ListEventsRequest, send func(*api.Event) error) error {
	filter := record.Filter{Firm: r.GetFirm(), Sandbox: r.GetSandbox(), Since: r.GetSince(), Until: r.GetUntil()}
	if filter.Since != nil && filter.Until != nil && filter.Since.AsTime().After(filter.Until.AsTime()) {
		return status.Error(codes.InvalidArgument, "since is later than until, so no event could match; swap them, as in --since 2h --until 1h")
	}
	if r.GetKind() != "" {
		filter.Kinds = []string{r.GetKind()}
	}
	if r.GetWithDeleted() {
		filter.Keep = anyEvent
	}
	lastRead := map[string]uint64{} // by the key of the chain
	return s.state.Until(ctx, func(view *fsm.View) (_ bool, err error) {
		if filter.Keep == nil {
			filter.Keep, err = s.firmEventTest(ctx, view, r.GetFirm(), r.GetSandbox())
		}
		if err != nil || filter.Keep == nil {
			return !r.GetFollow(), err
		}
		var readers []*record.Reader
		for _, chain := range storedChains(view) {
			if chain.last != lastRead[chain.key] {
				readers = append(readers, s.readChain(view, chain, lastRead[chain.key]+1, chain.last, filter))
				lastRead[chain.key] = chain.last
			}
		}
		for {
			event, err := record.Next(ctx, readers)
			if event == nil {
				return !r.GetFollow(), err
			}
			if err := send(event); err != nil {
				return false, err
			}
		}
	})
}

// FlushHosts asks the hosts to send their latest events, and returns the names of the hosts that may still have unsent events.
func (s *Server) FlushHosts(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	behind := inParallel(fsm.List[*api.Host](s.state.View(), ""), func(host *api.Host) string {
		if host.GetState() != wire.Down {
			if _, err := s.agentOf(host).Flush(ctx, &emptypb.Empty{}); err == nil {
				return ""
			}
		}
		return host.GetName()
	})
	return slices.DeleteFunc(behind, func(name string) bool { return name == "" })
}

// PageEvents returns events newest first. Its cursor holds, for each chain, the sequence number to continue from. A time
// would not work as a cursor, because hosts' clocks differ and may step back.
func (e engine) PageEvents(ctx context.Context, r *api.PageEventsRequest) (*api.EventPage, error) {
	keys, readers, err := e.pageReaders(ctx, r)
	if err != nil {
		return nil, err
	}
	page := &api.EventPage{}
	for size := 0; len(page.Events) < paging.Limit(r.GetLimit()) && size <= paging.MaxBytes; {
		event, err := record.Next(ctx, readers)
		if event == nil {
			return page, err
		}
		page.Events, size = append(page.Events, event), size+proto.Size(event)
	}
	cursor := url.Values{}
	for i, reader := range readers {
		event, err := reader.Peek(ctx)
		if err != nil {
			return nil, err
		}
		if event != nil {
			cursor.Set(keys[i], strconv.FormatUint(event.GetSeq(), 10))
		}
	}
	page.Next = cursor.Encode()
	return page, nil
}

// pageReaders returns the key of each chain in the request's cursor, or of every chain if there is no cursor, and a backward reader
// of each.
func (s *Server) pageReaders(ctx context.Context, r *api.PageEventsRequest) (keys []string, readers []*record.Reader, err error) {
	badCursor := status.Error(codes.InvalidArgument, "that is no cursor; pass the next of the page before, or leave it out")
	view, from := s.state.View(), map[string]uint64{}
	cursor, err := url.ParseQuery(r.GetCursor())
	if err != nil {
		return nil, nil, badCursor
	}
	for key := range cursor {
		if from[key], err = strconv.ParseUint(cursor.Get(key), 10, 64); err != nil {
			return nil, nil, badCursor
		}
	}
	keep, err := s.firmEventTest(ctx, view, r.GetFirm(), r.GetSandbox())
	if err != nil || keep == nil {
		return nil, nil, err
	}
	filter := record.Filter{Firm: r.GetFirm(), Sandbox: r.GetSandbox(), Worker: r.GetWorker(), Kinds: r.GetKinds(), Detail: r.GetDetail(),
		Since: r.GetSince(), Keep: keep}
	for _, chain := range storedChains(view) {
		last, listed := from[chain.key]
		if len(cursor) == 0 {
			last, listed = chain.last, true
		}
		if listed {
			keys, readers = append(keys, chain.key), append(readers, s.readChain(view, chain, 0, last, filter).Backward())
		}
	}
	return keys, readers, nil
}

func (e engine) VerifyEvents(ctx context.Context, _ *emptypb.Empty) (*api.VerifyEventsResponse, error) {
	e.FlushHosts(ctx)
	view, reply := e.state.View(), &api.VerifyEventsResponse{}
	for _, row := range chainHeads(view) {
		host := fsm.Get[*api.Host](view, row.Key)
		gone := row.Key != serversChain && (host == nil || host.GetState() == wire.Down)
		reply.Chains = append(reply.Chains, record.Verify(ctx, e.openSegment, segmentsOf(view, row.Key), row.Key, row.Value.(*wire.RecordHead), gone))
	}
	for _, row := range fsm.List[*wire.Extract](view, "") {
		reply.Chains = append(reply.Chains, record.OpenExtract(row).Verify(ctx, e.openSegment)...)
	}
	return reply, ctx.Err()
}

const maxRunEvents = 10_000

var eventKind = lazyre.New(`^[a-z_]{1,40}$`)

// RecordRun stores the events of a `holdco run`. They go in the servers' chain, under a name that no real sandbox can have, so
// that events which a client reports can't be mistaken for events which a host observed. They are stored as a blob, since a
// command's output is too large for Raft's log.
func (e engine) RecordRun(ctx context.Context, r *api.RecordRunRequest) (*api.Name, error) {
	if count := len(r.GetEvents()); count == 0 || count > maxRunEvents {
		return nil, status.Errorf(codes.InvalidArgument, "a run has from 1 to %d events", maxRunEvents)
	}
	for _, event := range r.GetEvents() {
		if kind := event.GetKind(); !eventKind.MatchString(kind) || slices.Contains([]string{record.KindOpened, record.KindClosed, record.KindLost, record.KindGap}, kind) {
			return nil, status.Errorf(codes.InvalidArgument, "%.60q is no kind of event that a run has", kind)
		}
	}
	name := "run_" + strings.ToLower(rand.Text()[:10])
	reply := &api.Name{}
	return reply, e.UpdateOnce(ctx, reply, func(tx *fsm.Tx) error {
		reply.Name = name
		var events []*api.Event
		for _, reported := range r.GetEvents() {
			events = append(events, &api.Event{Time: timestamppb.New(tx.Now), Host: serversChain, Sandbox: name, Kind: reported.GetKind(), Detail: clientDetail(reported)})
		}
		chain := record.ChainAt(fsm.Get[*wire.RecordHead](tx.View, serversChain))
		batch, err := chain.Append(events...)
		if err != nil {
			return err
		}
		return e.storeEvents(ctx, tx, serversChain, batch)
	})
}

// clientDetail returns the detail of an event that a client reported. It adds the client's time, and marks the client as the source.
func clientDetail(reported *api.Event) *structpb.Struct {
	fields := map[string]*structpb.Value{}
	maps.Copy(fields, reported.GetDetail().GetFields())
	fields["reported_by"] = structpb.NewStringValue("client")
	fields["at"] = structpb.NewStringValue(reported.GetTime().AsTime().Format(time.RFC3339Nano))
	return &structpb.Struct{Fields: fields}
}
