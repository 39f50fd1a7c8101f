package service

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/lists"
	"holdco/office/internal/officerpc"
)

// archiveFirm moves an ended firm's rows to a blob, which leaves only the firm's head in the FSM. It does nothing until the
// firm's sandboxes are gone, because until then a model request may still be charged to the firm.
func (s *service) archiveFirm(ctx context.Context, f firm) error {
	if f.live() == nil || !office.Ended(f) || len(f.sandboxes()) > 0 {
		return nil
	}
	kind := proto.MessageName(&officerpc.Head{})
	head := f.view.Row(kind, f.name)
	rows := slices.DeleteFunc(f.view.Group(f.group()), func(row *fsm.Row) bool { return row == head })
	stored, err := s.engine.ArchiveRows(ctx, rows)
	if err != nil {
		return err
	}
	return s.change(ctx, f.name, nil, func(d *draft) error {
		if d.view.Row(kind, f.name) != head {
			return nil // The firm has changed meanwhile, so its loop will try again.
		}
		deleteRows(d.tx, rows)
		d.setHead(&officerpc.Head{Id: d.id(), Archive: &officerpc.Archive{Shelf: stored, Firm: office.View(f), Site: office.Site(f).Blob}})
		return nil
	})
}

// unarchiveFirm puts a firm's rows back in the FSM, if the firm is archived.
func (s *service) unarchiveFirm(ctx context.Context, d *draft) error {
	archived, err := s.openFirm(ctx, d.view, d.name)
	if err != nil || d.head().GetArchive() == nil {
		return err
	}
	for _, row := range archived.view.Group(d.group()) {
		d.tx.Put(row.Key, d.group(), row.Value)
	}
	d.setHead(&officerpc.Head{Id: d.id()})
	return nil
}

// readFirm answers a request that only reads the firm that it names.
func readFirm[R any](ctx context.Context, s *service, request interface{ GetName() string }, read func(firm) *R) (*R, error) {
	f, err := s.openFirm(ctx, s.newView(), request.GetName())
	if err != nil {
		return nil, err
	}
	return read(f), nil
}

// openFirm is like findFirm, but returns an archived firm in a view of its archive, so that all of its rows can be read.
func (s *service) openFirm(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f, err := s.findFirm(ctx, view, name)
	if archive := f.head().GetArchive(); err == nil && archive != nil {
		f.view, err = s.openArchive(ctx, archive.GetShelf())
	}
	return f, err
}

// openArchive returns a view of the rows in an archive. It is cached, so that paging through an ended firm unpacks the firm once.
func (s *service) openArchive(ctx context.Context, stored *wire.Shelf) (*fsm.View, error) {
	view, err := s.archiveCache.get(stored.GetBlob().GetDigest(), func() (*fsm.View, error) { return s.engine.OpenArchive(ctx, stored) })
	if err != nil {
		return nil, err
	}
	return view.Copy(), nil
}

// The rest of this file keeps the FSM from growing with each archived firm, which still has one row, its head. The heads of
// all but the latest such firms are packed into blobs, in batches (officerpc.Volume). Another blob, the index, says which batch
// holds which firm, and one row (officerpc.Ledger) refers to the index.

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

// locateFirm returns a firm in the view that has its head: the given view, or its batch. The head is nil if there is no such
// firm.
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

// takenNames returns a function that reports whether any firm, packed or not, has a name.
func (s *service) takenNames(ctx context.Context, view *fsm.View) (func(name string) bool, error) {
	batches, err := s.headBatches(ctx, view)
	return func(name string) bool { return firm{view, name}.head() != nil || batchOf(batches, name) != nil }, err
}

func everyFirm(string) bool { return true }

// withPackedHeads returns a view that also has the packed heads of the wanted firms, and the other heads in their batches.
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
		liveFirms(view) // These two reads make the loop run again when the rows change.
		fsm.Get[*officerpc.Ledger](view, headIndexKey)
		return false, s.engine.Update(ctx, func(tx *fsm.Tx) error { return s.packOldestHeads(ctx, tx) })
	}, "ended firms could not be moved to a blob; trying again")
}

// packOldestHeads drafts a batch of the firms that ended first, if enough are archived. It skips a run whose sweep has not yet
// recorded its outcome.
func (s *service) packOldestHeads(ctx context.Context, tx *fsm.Tx) error {
	archive := func(head *fsm.Row) *officerpc.Archive { return head.Value.(*officerpc.Head).GetArchive() }
	heads := slices.DeleteFunc(tx.Rows(proto.MessageName(&officerpc.Head{}), ""), func(head *fsm.Row) bool {
		return archive(head) == nil || sweepRows{tx.View, archive(head).GetFirm().GetSweep()}.row().GetLive()[head.Key] != ""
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
