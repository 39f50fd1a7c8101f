package service

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"holdco/fsm"
	"holdco/internal/wire"
	"holdco/office"
	"holdco/office/internal/officerpc"
)

// archiveFirm moves an ended firm's rows to a blob, which leaves only the firm's head in the FSM. It does nothing until the
// firm's sandboxes are gone, because until then a model request may still be charged to the firm.
func (s *service) archiveFirm(ctx context.Context, f firm) error {
	if f.live() == nil || !office.Finished(f) || len(f.sandboxes()) > 0 {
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
	if past, founding := archived.past(); founding != nil {
		d.sharePast(archived.inheritance().GetPast(), past)
	}
	d.setHead(&officerpc.Head{Id: d.id()})
	return nil
}

// readFirm answers a read-only request: it opens the firm that the request names, and returns the result of read.
func readFirm[R any](ctx context.Context, s *service, request interface{ GetName() string }, read func(firm) *R) (*R, error) {
	f, err := s.openFirm(ctx, s.newView(), request.GetName())
	if err != nil {
		return nil, err
	}
	return read(f), nil
}

// openFirm is like findFirm, but for an archived firm it also loads the archive, so that the caller can read all of the firm's rows.
func (s *service) openFirm(ctx context.Context, view *fsm.View, name string) (firm, error) {
	f, err := s.findFirm(ctx, view, name)
	archive := f.head().GetArchive()
	if err != nil || archive == nil {
		return f, err
	}
	if f.view, err = s.openArchive(ctx, archive.GetShelf()); err != nil {
		return f, err
	}
	return s.withPast(ctx, f)
}

// openArchive returns a view of the rows in an archive. It is cached, so that paging through an ended firm unpacks the firm once.
func (s *service) openArchive(ctx context.Context, stored *wire.Shelf) (*fsm.View, error) {
	view, err := s.archiveCache.get(stored.GetBlob().GetDigest(), func() (*fsm.View, error) { return s.engine.OpenArchive(ctx, stored) })
	if err != nil {
		return nil, err
	}
	return view.Copy(), nil
}
