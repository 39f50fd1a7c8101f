package service

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/fsm"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
)

// This file keeps the FSM from growing with each archived firm, which still has one row, its head. The heads of all but the latest
// archived firms are packed into blobs, in batches (officerpc.Volume). Another blob, the index, says which batch holds which firm, and
// one row (officerpc.Ledger) refers to the index.

const (
	maxUnpackedHeads = 64
	headsPerBatch    = 32
	headIndexKey     = "firms"
)

func (s *service) headBatches(ctx context.Context, view *fsm.View) ([]*officerpc.Volume, error) {
	stored := fsm.Get[*officerpc.Ledger](view, headIndexKey).GetShelf()
	if stored == nil {
		return nil, nil
	}
	return s.indexCache.get(stored.GetBlob().GetDigest(), func() ([]*officerpc.Volume, error) {
		index, err := s.engine.OpenArchive(ctx, stored)
		if err != nil {
			return nil, err
		}
		return fsm.Get[*officerpc.Volumes](index, headIndexKey).GetVolumes(), nil
	})
}

func (s *service) setHeadBatches(ctx context.Context, tx *fsm.Tx, batches []*officerpc.Volume) error {
	stored, err := s.engine.ArchiveRows(ctx, []*fsm.Row{{Key: headIndexKey, Value: &officerpc.Volumes{Volumes: batches}}})
	tx.Put(headIndexKey, "", &officerpc.Ledger{Shelf: stored})
	return err
}

func (s *service) packHeads(ctx context.Context, heads []*fsm.Row) (*officerpc.Volume, error) {
	stored, err := s.engine.ArchiveRows(ctx, heads)
	return &officerpc.Volume{Shelf: stored, Firms: lists.Map(heads, func(head *fsm.Row) string { return head.Key })}, err
}

// batchOf returns the batch that holds a firm's head, or nil if the head is not packed.
func batchOf(batches []*officerpc.Volume, name string) *officerpc.Volume {
	return lists.Find(batches, func(v *officerpc.Volume) bool { return slices.Contains(v.GetFirms(), name) })
}

// locateFirm finds a firm's head in view, or else in the batch of packed heads that holds it. If there is no
// such firm, its head is nil.
func (s *service) locateFirm(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f := firm{view, name}
	if f.head() != nil {
		return f, nil
	}
	batches, err := s.headBatches(ctx, view)
	if batch := batchOf(batches, name); batch != nil {
		var packed *fsm.View
		if packed, err = s.openArchive(ctx, batch.GetShelf()); err == nil {
			f.view = packed
		}
	}
	return f, err
}

// takenNames returns a function that reports whether a name belongs to any firm, including firms whose heads are packed.
func (s *service) takenNames(ctx context.Context, view *fsm.View) (func(name string) bool, error) {
	batches, err := s.headBatches(ctx, view)
	return func(name string) bool { return firm{view, name}.head() != nil || batchOf(batches, name) != nil }, err
}

func everyFirm(string) bool { return true }

// withPackedHeads lets a caller read old archived firms, whose heads have been moved from the FSM into blobs. It returns view
// with the wanted firms' heads added. Heads are loaded a batch at a time, so other firms' heads may be added too.
func (s *service) withPackedHeads(ctx context.Context, view *fsm.View, wanted func(name string) bool) (*fsm.View, error) {
	batches, err := s.headBatches(ctx, view)
	var heads []*fsm.Row
	for _, batch := range batches {
		if slices.ContainsFunc(batch.GetFirms(), wanted) {
			packed, err := s.engine.OpenArchive(ctx, batch.GetShelf())
			if err != nil {
				return nil, err
			}
			heads = append(heads, packed.All()...)
		}
	}
	return view.With(heads), err
}

// restoreHeads drafts the move of the wanted firms' heads out of their batches and back into the FSM.
func (s *service) restoreHeads(ctx context.Context, tx *fsm.Tx, wanted func(name string) bool) error {
	batches, err := s.headBatches(ctx, tx.View)
	hasWanted := func(v *officerpc.Volume) bool { return slices.ContainsFunc(v.GetFirms(), wanted) }
	if !slices.ContainsFunc(batches, hasWanted) {
		return err
	}
	var rest []*officerpc.Volume
	for _, batch := range batches {
		if !hasWanted(batch) {
			rest = append(rest, batch)
			continue
		}
		packed, err := s.engine.OpenArchive(ctx, batch.GetShelf())
		if err != nil {
			return err
		}
		var staying []*fsm.Row
		for _, head := range packed.All() {
			if wanted(head.Key) {
				tx.Put(head.Key, head.Group, head.Value)
			} else {
				staying = append(staying, head)
			}
		}
		if len(staying) > 0 {
			if batch, err = s.packHeads(ctx, staying); err != nil {
				return err
			}
			rest = append(rest, batch)
		}
	}
	return s.setHeadBatches(ctx, tx, rest)
}

// runHeadPacking packs heads into batches as firms are archived.
func (s *service) runHeadPacking(ctx context.Context) {
	s.runLoop(ctx, 10*time.Second, func(view *fsm.View) (bool, error) {
		// runLoop repeats this function only when a row read through view changes, so read the rows that should trigger it.
		liveFirms(view)
		fsm.Get[*officerpc.Ledger](view, headIndexKey)
		return false, s.engine.Update(ctx, func(tx *fsm.Tx) error { return s.packOldestHeads(ctx, tx) })
	}, "ended firms could not be moved to a blob; trying again")
}

// packOldestHeads drafts the move of the oldest archived firms' heads into a new batch, if there are enough. It skips a firm whose
// sweep has not yet recorded its outcome.
func (s *service) packOldestHeads(ctx context.Context, tx *fsm.Tx) error {
	archive := func(head *fsm.Row) *officerpc.Archive { return head.Value.(*officerpc.Head).GetArchive() }
	heads := slices.DeleteFunc(tx.Rows(proto.MessageName(&officerpc.Head{}), ""), func(head *fsm.Row) bool {
		sweep := sweepRows{tx.View, archive(head).GetFirm().GetSweep()}.row()
		return archive(head) == nil || sweep.GetLive()[head.Key] != "" || sweep.GetRescoring()[head.Key] != ""
	})
	if len(heads) < maxUnpackedHeads+headsPerBatch {
		return nil
	}
	slices.SortStableFunc(heads, func(a, b *fsm.Row) int {
		return archive(a).GetFirm().GetEndedAt().AsTime().Compare(archive(b).GetFirm().GetEndedAt().AsTime())
	})
	batches, err := s.headBatches(ctx, tx.View)
	if err != nil {
		return err
	}
	batch, err := s.packHeads(ctx, heads[:headsPerBatch])
	if err != nil {
		return err
	}
	deleteRows(tx, heads[:headsPerBatch])
	return s.setHeadBatches(ctx, tx, append(slices.Clip(batches), batch))
}
