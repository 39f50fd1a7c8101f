package service

import (
	"context"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"holdco/fsm"
	"holdco/internal/wire"
)

// blobCache keeps the last few things that were costly to make from a blob, by the blob's digest. It makes one
// at a time, which bounds the memory that readers can take.
type blobCache[T any] struct {
	mu   sync.Mutex
	kept *simplelru.LRU[string, T]
}

func (r *blobCache[T]) get(digest string, room int, load func() (T, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.kept == nil {
		r.kept, _ = simplelru.NewLRU[string, T](room, nil) // it fails only for want of room
	}
	value, ok := r.kept.Get(digest)
	if ok {
		return value, nil
	}
	value, err := load()
	if err == nil {
		r.kept.Add(digest, value)
	}
	return value, err
}

// openArchive spares a reader who pages through an ended firm from unpacking it for each page.
func (s *service) openArchive(ctx context.Context, shelf *wire.Shelf) (*fsm.View, error) {
	view, err := s.archiveCache.get(shelf.GetBlob().GetDigest(), 4, func() (*fsm.View, error) { return s.engine.Unshelve(ctx, shelf) })
	if err != nil {
		return nil, err
	}
	return view.Copy(), nil
}
