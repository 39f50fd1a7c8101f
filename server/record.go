package server

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
)

const (
	// serversChain stands for the servers where the record names a host. No host can have this name.
	serversChain = "(servers)"
	// maxSubjects bounds the firms and sandboxes that a segment lists.
	maxSubjects = 1000
	// maxShelfSubjects is lower, since a shelf's row stays in the FSM for long, and one that is broad costs a reader one blob.
	maxShelfSubjects = 200
	// Segments of one level go to a shelf once they are so many, or so large together.
	shelfSize   = 64
	shelfBytes  = 8 << 10
	shelveEvery = 10 * time.Second
)

// AddEvents stores a segment only if it continues the host's chain, so a host can add to its own
// record but never change it, or write in another's.
func (n nodes) AddEvents(ctx context.Context, r *wire.Events) (*emptypb.Empty, error) {
	host := callOf(ctx).peer.Name
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
		if err := n.checkFork(ctx, tx.View, host, r.GetEvents()); err != nil {
			return err
		}
		segment, events, head, err := extend(host, fsm.Get[*wire.RecordHead](tx.View, host), r.GetEvents())
		if err != nil {
			return status.Error(codes.FailedPrecondition, err.Error())
		}
		if len(events) == 0 {
			return nil
		}
		data, err := proto.Marshal(&wire.Events{Events: events})
		if err != nil {
			return err
		}
		// Storing the same bytes again, should the draft be repeated, does no harm.
		if segment.Blob, err = n.putBlob(ctx, bytes.NewReader(data)); err != nil {
			return err
		}
		if err := noteGapIn(tx, segment, events); err != nil {
			return err
		}
		tx.Put(segmentKey(host, segment.GetFirst()), "", segment)
		tx.Put(host, "", head)
		return nil
	})
}

func segmentKey(host string, first uint64) string { return fmt.Sprintf("%s/%020d", host, first) }

// extend checks that encoded continues a record, and returns those of its events that are new. It may
// start beyond the head, as when servers lost entries with their quorum; the segment then says so.
func extend(host string, old *wire.RecordHead, encoded [][]byte) (segment *wire.Segment, events [][]byte, head *wire.RecordHead, err error) {
	head, segment = &wire.RecordHead{Seq: old.GetSeq(), Hash: old.GetHash()}, &wire.Segment{Host: host}
	for _, data := range encoded {
		event, err := wire.Envelope(data)
		if err != nil {
			return nil, nil, nil, fmt.Errorf("the event after %d can't be read: %w", head.GetSeq(), err)
		}
		hash := wire.EventHash(data)
		if event.GetSeq() < old.GetSeq() || event.GetSeq() == old.GetSeq() && hash == old.GetHash() {
			continue // sent before, and the reply lost
		}
		jumps := len(events) == 0 && event.GetSeq() > head.GetSeq()+1
		if event.GetHost() != host || !jumps && (event.GetSeq() != head.GetSeq()+1 || event.GetPrevious() != head.GetHash()) {
			return nil, nil, nil, fmt.Errorf("event %d does not continue the record of %s, which ends at %d", event.GetSeq(), host, head.GetSeq())
		}
		head.Closed = event.GetKind() == wire.RecordClosed
		head.Seq, head.Hash, segment.AfterGap = event.GetSeq(), hash, segment.GetAfterGap() || jumps
		events = append(events, data)
		cover(segment, stretchOf(event))
	}
	return segment, events, head, nil
}

// stretchOf describes one event as a segment.
func stretchOf(event *api.Event) *wire.Segment {
	firm, _ := wire.SplitFirmLabel(event.GetFirm())
	return &wire.Segment{Host: event.GetHost(), First: event.GetSeq(), Last: event.GetSeq(), Earliest: event.GetTime(), Latest: event.GetTime(),
		Firms: include(nil, firm), Sandboxes: include(nil, event.GetSandbox())}
}

// cover widens a segment's description to that of the next part.
func cover(segment, part *wire.Segment) {
	if segment.GetFirst() == 0 || part.GetEarliest().AsTime().Before(segment.GetEarliest().AsTime()) {
		segment.Earliest = part.GetEarliest()
	}
	if part.GetLatest().AsTime().After(segment.GetLatest().AsTime()) {
		segment.Latest = part.GetLatest()
	}
	segment.First, segment.Last = cmp.Or(segment.GetFirst(), part.GetFirst()), part.GetLast()
	segment.Firms, segment.Sandboxes = include(segment.Firms, part.GetFirms()...), include(segment.Sandboxes, part.GetSandboxes()...)
	subjects := len(segment.Firms) + len(segment.Sandboxes)
	if segment.GetBroad() || part.GetBroad() || subjects > maxSubjects || segment.GetLevel() > 0 && subjects > maxShelfSubjects {
		segment.Broad, segment.Firms, segment.Sandboxes = true, nil, nil
	}
}

func include(set []string, names ...string) []string {
	for _, name := range names {
		if at, found := slices.BinarySearch(set, name); !found && name != "" {
			set = slices.Insert(set, at, name)
		}
	}
	return set
}

// note drafts an event of the servers' own, which commits with the change that it tells of. about may be nil.
func note(tx *fsm.Tx, about *api.Sandbox, kind string, detail map[string]any) error {
	head := fsm.Get[*wire.RecordHead](tx.View, serversChain)
	event := &api.Event{Time: timestamppb.New(tx.Now), Host: serversChain, Seq: head.GetSeq() + 1, Previous: head.GetHash(),
		Firm: wire.FirmLabel(about.GetFirm(), about.GetFirmId()), Sandbox: about.GetName(), Kind: kind}
	var err error
	if event.Detail, err = structpb.NewStruct(detail); err != nil {
		return err
	}
	segment := stretchOf(event)
	if segment.Event, err = proto.Marshal(event); err != nil {
		return err
	}
	tx.Put(segmentKey(serversChain, event.GetSeq()), "", segment)
	tx.Put(serversChain, "", &wire.RecordHead{Seq: event.GetSeq(), Hash: wire.EventHash(segment.GetEvent())})
	return nil
}

func chains(view *fsm.View) []*fsm.Row { return view.Rows(proto.MessageName(&wire.RecordHead{}), "") }

// shelveRecord keeps the rows that list the record's segments few, however long the record grows.
func (s *Server) shelveRecord(ctx context.Context) {
	for rpc.Sleep(ctx, shelveEvery) {
		for _, chain := range chains(s.state.View()) {
			if err := s.shelveSegments(ctx, chain.Key); err != nil && ctx.Err() == nil {
				s.log.Warn("the record's index could not be moved to a blob", "host", chain.Key, "cause", status.Convert(err).Message())
			}
		}
	}
}

// shelvable returns the first run of one level that is due for a shelf, or nil.
func shelvable(rows []*fsm.Row) []*fsm.Row {
	segments, start, size := fsm.Values[*wire.Segment](rows), 0, 0
	for i, segment := range segments {
		if segment.GetLevel() != segments[start].GetLevel() {
			start, size = i, 0
		}
		// A shelf of one could be as large as what it replaces.
		if size += proto.Size(segment); i-start+1 == shelfSize || i > start && size > shelfBytes {
			return rows[start : i+1]
		}
	}
	return nil
}

// shelveSegments replaces runs of segments of one level by one of the next.
func (s *Server) shelveSegments(ctx context.Context, host string) error {
	for {
		rows := shelvable(s.state.View().Rows(proto.MessageName(&wire.Segment{}), host+"/"))
		if rows == nil {
			return nil
		}
		whole := &wire.Segment{Host: host, Level: rows[0].Value.(*wire.Segment).GetLevel() + 1}
		for _, part := range fsm.Values[*wire.Segment](rows) {
			cover(whole, part)
		}
		var err error
		if whole.Shelf, err = s.Shelve(ctx, rows); err != nil {
			return err
		}
		if err := s.Update(ctx, func(tx *fsm.Tx) error { // only this loop changes a segment once it is there
			for _, row := range rows[1:] {
				tx.Delete(row.Key, row.Value)
			}
			tx.Put(rows[0].Key, "", whole)
			return nil
		}); err != nil {
			return err
		}
	}
}
