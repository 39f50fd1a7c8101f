package server

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/internal/wire"
	"holdco/record"
)

// This file stores the record. Each chain has a wire.RecordHead row, and wire.Segment rows that refer to blobs of events.

const (
	serversChain    = record.ServersChain
	archiveInterval = 10 * time.Second
)

func segmentKey(host string, first uint64) string { return fmt.Sprintf("%s/%020d", host, first) }

func segmentsOf(view *fsm.View, host string) []*wire.Segment {
	return fsm.List[*wire.Segment](view, host+"/")
}

// chainHeads returns the wire.RecordHead row of every chain. A row's key is the host's name.
func chainHeads(view *fsm.View) []*fsm.Row {
	return view.Rows(proto.MessageName(&wire.RecordHead{}), "")
}

// AddEvents stores events only if they continue the calling host's chain. So a host can add to its own record, but can never
// change it or write in another host's.
func (n nodes) AddEvents(ctx context.Context, r *wire.Events) (*emptypb.Empty, error) {
	host := callOf(ctx).peer.Name
	return &emptypb.Empty{}, n.Update(ctx, func(tx *fsm.Tx) error {
		if err := n.checkFork(ctx, tx.View, host, r.GetEvents()); err != nil {
			return err
		}
		return n.storeEvents(ctx, tx, host, r.GetEvents())
	})
}

// checkFork refuses a batch from a host whose chain of events has diverged from the servers' copy. The error's details tell the
// host where to continue from.
func (s *Server) checkFork(ctx context.Context, view *fsm.View, host string, batch [][]byte) error {
	head := fsm.Get[*wire.RecordHead](view, host)
	fork, err := record.FindFork(ctx, s.openSegment, func() []*wire.Segment { return segmentsOf(view, host) }, head, batch)
	if fork == nil {
		return err
	}
	refusal, err := status.Newf(codes.FailedPrecondition, "event %d does not continue the record of %s, which ends at %d, so its data folder was put back from a copy; "+
		"upgrade this agent, which then goes on from there", fork.GetShared()+1, host, head.GetSeq()).WithDetails(fork)
	if err != nil {
		return err
	}
	return refusal.Err()
}

// storeEvents stores the new events of a batch as a blob, and writes the rows that add the blob to a host's chain.
func (s *Server) storeEvents(ctx context.Context, tx *fsm.Tx, host string, batch [][]byte) error {
	segment, events, head, err := record.Extend(host, fsm.Get[*wire.RecordHead](tx.View, host), batch)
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
	// If the transaction is retried, storing the same bytes again does no harm.
	if segment.Blob, err = s.putBlob(ctx, bytes.NewReader(data)); err != nil {
		return err
	}
	if err := handleGaps(tx, segment, events); err != nil {
		return err
	}
	putSegment(tx, segment, head)
	return nil
}

func putSegment(tx *fsm.Tx, segment *wire.Segment, head *wire.RecordHead) {
	tx.Put(segmentKey(segment.GetHost(), segment.GetFirst()), "", segment)
	tx.Put(segment.GetHost(), "", head)
}

// AddEvent writes an event to the servers' chain. The event is held in its segment's row, so it commits together with the
// change that it describes. about is the sandbox that the event is about, or nil.
func AddEvent(tx *fsm.Tx, about *api.Sandbox, detail record.Detail) error {
	event := &api.Event{Time: timestamppb.New(tx.Now), Host: serversChain, Kind: detail.Kind(),
		Firm: wire.FirmLabel(about.GetFirm(), about.GetFirmId()), Sandbox: about.GetName()}
	event.Detail, _ = record.ToStruct(detail)
	old := fsm.Get[*wire.RecordHead](tx.View, serversChain)
	chain := record.ChainAt(old)
	batch, err := chain.Append(event)
	if err != nil {
		return err
	}
	segment, _, head, err := record.Extend(serversChain, old, batch)
	if err != nil {
		return err
	}
	segment.Event = batch[0]
	putSegment(tx, segment, head)
	return nil
}

// openSegment loads a segment's events, or the segments in its archive. It is the server's record.OpenFunc.
func (s *Server) openSegment(ctx context.Context, segment *wire.Segment) (parts []*wire.Segment, events [][]byte, err error) {
	switch {
	case segment.GetEvent() != nil:
		return nil, [][]byte{segment.GetEvent()}, nil
	case segment.GetShelf() != nil:
		var archived *fsm.View
		if archived, err = s.OpenArchive(ctx, segment.GetShelf()); err == nil {
			return fsm.List[*wire.Segment](archived, ""), nil, nil
		}
	default:
		var data []byte
		var stored wire.Events
		if data, err = s.blobs.Read(ctx, segment.GetBlob()); err == nil {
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

// runRecordArchiver runs on the leader. It keeps the number of segment rows small, however long the record grows.
func (s *Server) runRecordArchiver(ctx context.Context) {
	for rpc.Sleep(ctx, archiveInterval) {
		for _, head := range chainHeads(s.state.View()) {
			if err := s.archiveSegments(ctx, head.Key); err != nil && ctx.Err() == nil {
				s.log.Warn("the record's index could not be moved to a blob", "host", head.Key, "cause", status.Convert(err).Message())
			}
		}
	}
}

// archiveSegments moves a host's segment rows out of the FSM. Each series of rows that record.NextArchive selects is stored in a blob,
// and replaced with one row that refers to the blob.
func (s *Server) archiveSegments(ctx context.Context, host string) (err error) {
	for {
		rows := s.state.View().Rows(proto.MessageName(&wire.Segment{}), host+"/")
		archive, start, end := record.NextArchive(fsm.Values[*wire.Segment](rows))
		if archive == nil {
			return nil
		}
		rows = rows[start:end]
		if archive.Shelf, err = s.ArchiveRows(ctx, rows); err != nil {
			return err
		}
		// The rows are still current, because only this loop changes a segment once it is stored.
		if err := s.Update(ctx, func(tx *fsm.Tx) error {
			for _, row := range rows[1:] {
				tx.Delete(row.Key, row.Value)
			}
			tx.Put(rows[0].Key, "", archive)
			return nil
		}); err != nil {
			return err
		}
	}
}

// markGap records that some of a host's events may be missing, after the last one that the servers have. It writes one event for each
// of the host's sandboxes, because a user who lists one firm's events would not see an event about the whole host.
func markGap(tx *fsm.Tx, host, reason string) error {
	gap := record.Gap{Host: host, After: fsm.Get[*wire.RecordHead](tx.View, host).GetSeq(), Reason: reason}
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if err := AddEvent(tx, sandbox.GetInfo(), gap); err != nil {
			return err
		}
	}
	return nil
}

// handleGaps reacts to signs of lost data in a host's new events. If the events skip some numbers, the servers have lost committed
// state, so the host's sandboxes are restarted (unless Recover has done so). If they show that the agent crashed, a gap is recorded.
func handleGaps(tx *fsm.Tx, segment *wire.Segment, events [][]byte) error {
	host := segment.GetHost()
	if segment.GetAfterGap() && !fsm.Get[*wire.RecordHead](tx.View, host).GetRecovered() {
		return restartFromState(tx, host, "the servers' state is older than its host's, as when their data folders are put back from a copy")
	}
	if record.ShowsCrash(events) {
		return markGap(tx, host, "its agent started again without having closed its record")
	}
	return nil
}

// restartFromState replaces a host's movable sandboxes after the servers have lost committed changes. A sandbox's disk may hold
// work that the servers no longer know of, so the replacement starts from the servers' state.
func restartFromState(tx *fsm.Tx, host, reason string) error {
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if live(sandbox.GetInfo()) && sandbox.GetWiring().GetMovable() {
			Displace(tx, sandbox, reason)
		}
	}
	return markGap(tx, host, reason)
}
