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
	headsKept  = 64
	volumeSize = 32
	ledgerKey  = "firms"
)

func (s *service) volumes(ctx context.Context, view *fsm.View) ([]*officerpc.Volume, error) {
	shelf := fsm.Get[*officerpc.Ledger](view, ledgerKey).GetShelf()
	if shelf == nil {
		return nil, nil
	}
	return s.ledgers.get(shelf.GetBlob().GetDigest(), 2, func() ([]*officerpc.Volume, error) {
		shelved, err := s.engine.Unshelve(ctx, shelf)
		if err != nil {
			return nil, err
		}
		return fsm.Get[*officerpc.Volumes](shelved, ledgerKey).GetVolumes(), nil
	})
}

func (s *service) setVolumes(ctx context.Context, tx *fsm.Tx, volumes []*officerpc.Volume) error {
	shelf, err := s.engine.Shelve(ctx, []*fsm.Row{{Key: ledgerKey, Value: &officerpc.Volumes{Volumes: volumes}}})
	tx.Put(ledgerKey, "", &officerpc.Ledger{Shelf: shelf})
	return err
}

func (s *service) bind(ctx context.Context, heads []*fsm.Row) (*officerpc.Volume, error) {
	shelf, err := s.engine.Shelve(ctx, heads)
	volume := &officerpc.Volume{Shelf: shelf}
	for _, head := range heads {
		volume.Firms = append(volume.Firms, head.Key)
	}
	return volume, err
}

// volumeOf is nil for a firm that is not filed.
func volumeOf(volumes []*officerpc.Volume, name string) *officerpc.Volume {
	if i := slices.IndexFunc(volumes, func(v *officerpc.Volume) bool { return slices.Contains(v.GetFirms(), name) }); i >= 0 {
		return volumes[i]
	}
	return nil
}

// locate returns a firm in the view that has its head, if any has.
func (s *service) locate(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f := firm{view, name}
	if f.head() != nil {
		return f, nil
	}
	volumes, err := s.volumes(ctx, view)
	if volume := volumeOf(volumes, name); volume != nil {
		var filed *fsm.View
		if filed, err = s.unshelve(ctx, volume.GetShelf()); err == nil {
			f.view = filed
		}
	}
	return f, err
}

// taken returns what tells whether there is a firm of a name.
func (s *service) taken(ctx context.Context, view *fsm.View) (func(name string) bool, error) {
	volumes, err := s.volumes(ctx, view)
	return func(name string) bool { return firm{view, name}.head() != nil || volumeOf(volumes, name) != nil }, err
}

func everyFirm(string) bool { return true }

// withFiled adds to a view the heads of the filed firms that are wanted, and perhaps of others.
func (s *service) withFiled(ctx context.Context, view *fsm.View, wanted func(name string) bool) (*fsm.View, error) {
	volumes, err := s.volumes(ctx, view)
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

// unfile drafts the return to the FSM of the heads of the filed firms that are wanted.
func (s *service) unfile(ctx context.Context, tx *fsm.Tx, wanted func(name string) bool) error {
	volumes, err := s.volumes(ctx, tx.View)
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
			if volume, err = s.bind(ctx, staying); err != nil {
				return err
			}
			rest = append(rest, volume)
		}
	}
	return s.setVolumes(ctx, tx, rest)
}

// keepFiling files heads as firms are archived.
func (s *service) keepFiling(ctx context.Context) {
	for ctx.Err() == nil {
		view := s.engine.State().View()
		liveFirms(view) // reading rows is what makes Wait watch them
		fsm.Get[*officerpc.Ledger](view, ledgerKey)
		if err := s.engine.Update(ctx, func(tx *fsm.Tx) error { return s.file(ctx, tx) }); err == nil {
			_ = view.Wait(ctx) // which its own change ends too
		} else if rpc.Sleep(ctx, 10*time.Second) {
			s.config.Log.Warn("ended firms could not be moved to a blob; trying again", "cause", message(err))
		}
	}
}

// file drafts a volume of the firms that ended first, if there are enough. It leaves a run that its sweep has yet to book.
func (s *service) file(ctx context.Context, tx *fsm.Tx) error {
	archive := func(head *fsm.Row) *officerpc.Archive { return head.Value.(*officerpc.Head).GetArchive() }
	heads := slices.DeleteFunc(tx.Rows(proto.MessageName(&officerpc.Head{}), ""), func(head *fsm.Row) bool {
		return archive(head) == nil || series{tx.View, archive(head).GetFirm().GetSweep()}.row().GetLive()[head.Key] != ""
	})
	if len(heads) < headsKept+volumeSize {
		return nil
	}
	slices.SortStableFunc(heads, func(a, b *fsm.Row) int {
		return archive(a).GetFirm().GetEndedAt().AsTime().Compare(archive(b).GetFirm().GetEndedAt().AsTime())
	})
	volumes, err := s.volumes(ctx, tx.View)
	if err != nil {
		return err
	}
	volume, err := s.bind(ctx, heads[:volumeSize])
	if err != nil {
		return err
	}
	for _, head := range heads[:volumeSize] {
		tx.Delete(head.Key, head.Value)
	}
	return s.setVolumes(ctx, tx, append(slices.Clip(volumes), volume))
}
