package service

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"holdco/fsm"
	"holdco/internal/rpc"
	"holdco/office/internal/officerpc"
)

// This file keeps the FSM from growing with every firm that has ended. The heads of all but the latest go to
// blobs called volumes. One more blob, the ledger, says which volume has which firm, and one row refers to that.

const (
	maxUnpackedHeads = 64
	headsPerBatch    = 32
	headIndexKey     = "firms"
)

func (s *service) headBatches(ctx context.Context, view *fsm.View) ([]*officerpc.Volume, error) {
	shelf := fsm.Get[*officerpc.Ledger](view, headIndexKey).GetShelf()
	if shelf == nil {
		return nil, nil
	}
	return s.indexCache.get(shelf.GetBlob().GetDigest(), 2, func() ([]*officerpc.Volume, error) {
		shelved, err := s.engine.Unshelve(ctx, shelf)
		if err != nil {
			return nil, err
		}
		return fsm.Get[*officerpc.Volumes](shelved, headIndexKey).GetVolumes(), nil
	})
}

func (s *service) setHeadBatches(ctx context.Context, tx *fsm.Tx, volumes []*officerpc.Volume) error {
	shelf, err := s.engine.Shelve(ctx, []*fsm.Row{{Key: headIndexKey, Value: &officerpc.Volumes{Volumes: volumes}}})
	tx.Put(headIndexKey, "", &officerpc.Ledger{Shelf: shelf})
	return err
}

func (s *service) packHeads(ctx context.Context, heads []*fsm.Row) (*officerpc.Volume, error) {
	shelf, err := s.engine.Shelve(ctx, heads)
	volume := &officerpc.Volume{Shelf: shelf}
	for _, head := range heads {
		volume.Firms = append(volume.Firms, head.Key)
	}
	return volume, err
}

// batchOf is nil for a firm that is not filed.
func batchOf(volumes []*officerpc.Volume, name string) *officerpc.Volume {
	if i := slices.IndexFunc(volumes, func(v *officerpc.Volume) bool { return slices.Contains(v.GetFirms(), name) }); i >= 0 {
		return volumes[i]
	}
	return nil
}

// locateFirm returns a firm in the view that has its head, if any has.
func (s *service) locateFirm(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f := firm{view, name}
	if f.head() != nil {
		return f, nil
	}
	volumes, err := s.headBatches(ctx, view)
	if volume := batchOf(volumes, name); volume != nil {
		var filed *fsm.View
		if filed, err = s.openArchive(ctx, volume.GetShelf()); err == nil {
			f.view = filed
		}
	}
	return f, err
}

// takenNames returns what tells whether there is a firm of a name.
func (s *service) takenNames(ctx context.Context, view *fsm.View) (func(name string) bool, error) {
	volumes, err := s.headBatches(ctx, view)
	return func(name string) bool { return firm{view, name}.head() != nil || batchOf(volumes, name) != nil }, err
}

func everyFirm(string) bool { return true }

// withPackedHeads adds to a view the heads of the filed firms that are wanted, and perhaps of others.
func (s *service) withPackedHeads(ctx context.Context, view *fsm.View, wanted func(name string) bool) (*fsm.View, error) {
	volumes, err := s.headBatches(ctx, view)
	var heads []*fsm.Row
	for _, volume := range volumes {
		if slices.ContainsFunc(volume.GetFirms(), wanted) {
			filed, err := s.engine.Unshelve(ctx, volume.GetShelf())
			if err != nil {
				return nil, err
			}
			heads = append(heads, filed.All()...)
		}
	}
	return view.With(heads), err
}

// restoreHeads drafts the return to the FSM of the heads of the filed firms that are wanted.
func (s *service) restoreHeads(ctx context.Context, tx *fsm.Tx, wanted func(name string) bool) error {
	volumes, err := s.headBatches(ctx, tx.View)
	concerned := func(v *officerpc.Volume) bool { return slices.ContainsFunc(v.GetFirms(), wanted) }
	if !slices.ContainsFunc(volumes, concerned) {
		return err
	}
	var rest []*officerpc.Volume
	for _, volume := range volumes {
		if !concerned(volume) {
			rest = append(rest, volume)
			continue
		}
		filed, err := s.engine.Unshelve(ctx, volume.GetShelf())
		if err != nil {
			return err
		}
		var staying []*fsm.Row
		for _, head := range filed.All() {
			if wanted(head.Key) {
				tx.Put(head.Key, head.Group, head.Value)
			} else {
				staying = append(staying, head)
			}
		}
		if len(staying) > 0 {
			if volume, err = s.packHeads(ctx, staying); err != nil {
				return err
			}
			rest = append(rest, volume)
		}
	}
	return s.setHeadBatches(ctx, tx, rest)
}

// runHeadPacking files heads as firms are archived.
func (s *service) runHeadPacking(ctx context.Context) {
	for ctx.Err() == nil {
		view := s.engine.State().View()
		liveFirms(view) // reading rows is what makes Wait watch them
		fsm.Get[*officerpc.Ledger](view, headIndexKey)
		if err := s.engine.Update(ctx, func(tx *fsm.Tx) error { return s.packOldestHeads(ctx, tx) }); err == nil {
			_ = view.Wait(ctx) // which its own change ends too
		} else if rpc.Sleep(ctx, 10*time.Second) {
			s.config.Log.Warn("ended firms could not be moved to a blob; trying again", "cause", errorText(err))
		}
	}
}

// packOldestHeads drafts a volume of the firms that ended first, if there are enough. It leaves a run that its sweep has yet to book.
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
	volumes, err := s.headBatches(ctx, tx.View)
	if err != nil {
		return err
	}
	volume, err := s.packHeads(ctx, heads[:headsPerBatch])
	if err != nil {
		return err
	}
	for _, head := range heads[:headsPerBatch] {
		tx.Delete(head.Key, head.Value)
	}
	return s.setHeadBatches(ctx, tx, append(slices.Clip(volumes), volume))
}
