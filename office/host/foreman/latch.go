package foreman

import (
	"context"
	"sync"
)

// latch holds a service for as long as it is open, and makes those who want it wait until then.
type latch[T comparable] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// set closes the service if value is zero.
func (l *latch[T]) set(value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.value = value; l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// await returns zero if ctx ends first.
func (l *latch[T]) await(ctx context.Context) (none T) {
	for {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		value, changed := l.value, l.changed
		l.mu.Unlock()
		if value != none {
			return value
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return none
		}
	}
}
