package service

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// blobCache keeps the last few values that were costly to make from a blob. It loads one value at a time, which bounds the memory
// that readers can use.
type blobCache[T any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[string, T]
}

func newBlobCache[T any](size int) *blobCache[T] {
	entries, _ := simplelru.NewLRU[string, T](size, nil) // It fails only if size is not positive.
	return &blobCache[T]{entries: entries}
}

func (c *blobCache[T]) get(digest string, load func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, ok := c.entries.Get(digest)
	if ok {
		return value, nil
	}
	value, err := load()
	if err == nil {
		c.entries.Add(digest, value)
	}
	return value, err
}
