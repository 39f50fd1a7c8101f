package server

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/wire"
)

// AddEvents stores a segment only if it continues the host's chain, so a host can add to its own
// record but never change it, or write in another's.
func (n nodes) AddEvents(ctx context.Context, r *wire.Events) (*emptypb.Empty, error) {
	host := callOf(ctx).peer.Name
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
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
		tx.Put(segmentKey(host, segment.GetFirst()), "", segment)
		tx.Put(host, "", head)
		return nil
	})
}

func segmentKey(host string, first uint64) string { return fmt.Sprintf("%s/%020d", host, first) }

// extend checks that encoded continues a record, and returns those of its events that are new.
func extend(host string, old *wire.RecordHead, encoded [][]byte) (segment *wire.Segment, events [][]byte, head *wire.RecordHead, err error) {
	head = &wire.RecordHead{Seq: old.GetSeq(), Hash: old.GetHash()}
	segment = &wire.Segment{Host: host, First: head.GetSeq() + 1}
	for _, data := range encoded {
		var event api.Event
		if err := proto.Unmarshal(data, &event); err != nil {
			return nil, nil, nil, fmt.Errorf("the event after %d can't be read: %w", head.GetSeq(), err)
		}
		hash := wire.EventHash(data)
		if event.GetSeq() < segment.GetFirst()-1 || event.GetSeq() == old.GetSeq() && hash == old.GetHash() {
			continue // sent before, and the reply lost
		}
		if event.GetHost() != host || event.GetSeq() != head.GetSeq()+1 || event.GetPrevious() != head.GetHash() {
			return nil, nil, nil, fmt.Errorf("event %d does not continue the record of %s, which ends at %d; "+
				"if the host's data folder was put back from a copy, join it again under a new name", event.GetSeq(), host, head.GetSeq())
		}
		head.Seq, head.Hash = event.GetSeq(), hash
		events = append(events, data)
		segment.Firms, segment.Sandboxes = include(segment.Firms, event.GetFirm()), include(segment.Sandboxes, event.GetSandbox())
	}
	return segment, events, head, nil
}

func include(set []string, name string) []string {
	if at, found := slices.BinarySearch(set, name); !found && name != "" {
		return slices.Insert(set, at, name)
	}
	return set
}
