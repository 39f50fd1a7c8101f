package server

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"holdco/fsm"
	"holdco/internal/wire"
)

// This file is for a host and servers whose records differ, because either's data folder was put back from a copy.

// checkFork refuses a batch from a host that has other events than the servers under the same numbers. They would be
// skipped as repeats. The error tells the host where to go on from.
func (s *Server) checkFork(ctx context.Context, view *fsm.View, host string, batch [][]byte) error {
	head := fsm.Get[*wire.RecordHead](view, host)
	if len(batch) == 0 {
		return nil
	}
	event, err := wire.Envelope(batch[0])
	if err != nil || event.GetSeq() == 0 {
		return nil //nolint:nilerr // extend names what is wrong with it.
	}
	first := event.GetSeq()
	if first > head.GetSeq()+1 || first == head.GetSeq()+1 && event.GetPrevious() == head.GetHash() {
		return nil
	}
	overlap := batch[:min(uint64(len(batch)), head.GetSeq()+1-first)]
	last := first + uint64(len(overlap)) - 1
	if len(overlap) > 0 && wire.EventHash(overlap[len(overlap)-1]) == head.GetHash() {
		return nil
	}
	stored := map[string]bool{}
	if err := s.collectHashes(ctx, fsm.List[*wire.Segment](view, host+"/"), first, last, stored); err != nil {
		return err
	}
	shared := first - 1
	for i, data := range overlap {
		if stored[wire.EventHash(data)] {
			shared = first + uint64(i)
		}
	}
	if len(overlap) > 0 && shared == last {
		return nil
	}
	refusal, err := status.New(codes.FailedPrecondition, fmt.Sprintf("event %d does not continue the record of %s, which ends at %d, so its data folder was put back from a copy; "+
		"upgrade this agent, which then goes on from there", shared+1, host, head.GetSeq())).WithDetails(&wire.RecordFork{Shared: shared, Head: head})
	if err != nil {
		return err
	}
	return refusal.Err()
}

// collectHashes notes those of the events in the segments that have any from first to last.
func (s *Server) collectHashes(ctx context.Context, segments []*wire.Segment, first, last uint64, hashes map[string]bool) error {
	for _, segment := range segments {
		if segment.GetLast() < first || segment.GetFirst() > last {
			continue
		}
		parts, events, err := s.openSegment(ctx, segment)
		if err != nil {
			return err
		}
		for _, data := range events {
			hashes[wire.EventHash(data)] = true
		}
		if err := s.collectHashes(ctx, parts, first, last, hashes); err != nil {
			return err
		}
	}
	return nil
}

// restartFromState drafts a new start for a host's workers, after the servers have lost changes which they had
// acknowledged. A sandbox's disk may be ahead of the state, so it starts from what the state knows.
func restartFromState(tx *fsm.Tx, host, reason string) error {
	for _, sandbox := range sandboxesOn(tx.View, host) {
		if live(sandbox.GetInfo()) && sandbox.GetWiring().GetMovable() {
			Displace(tx, sandbox, reason)
		}
	}
	return noteGap(tx, host, reason)
}
