package plugin

import (
	"context"
	"sync"
)

// Latch holds a service that comes and goes, and lets callers wait until it is there. The zero Latch is empty.
type Latch[T any] struct {
	mu      sync.Mutex
	value   *T
	changed chan struct{}
}

// Set makes value available, or empties the latch if value is nil.
func (l *Latch[T]) Set(value *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value = value
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// Await waits for a value and returns it. It returns nil if ctx ends first.
func (l *Latch[T]) Await(ctx context.Context) *T {
	for {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		value, changed := l.value, l.changed
		l.mu.Unlock()
		if value != nil {
			return value
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}
