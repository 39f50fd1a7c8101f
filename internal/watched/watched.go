// Package watched holds a value that goroutines can wait on. It runs on a host, in the agent and in its plugins.
package watched

import (
	"context"
	"sync"
)

// Value is a variable that is safe for concurrent use. Its zero value is ready to use.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// Load returns the value, and a channel that is closed at the next Store.
func (w *Value[T]) Load() (_ T, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.value, w.changed
}

// Store sets the value, and wakes the goroutines that wait for a change.
func (w *Value[T]) Store(value T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed != nil {
		close(w.changed)
	}
	w.value, w.changed = value, nil
}

// Await returns the value once ready accepts it. If ctx ends first, it returns the zero value and an error.
func (w *Value[T]) Await(ctx context.Context, ready func(T) bool) (zero T, _ error) {
	for {
		value, changed := w.Load()
		if ready(value) {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return zero, ctx.Err()
		}
	}
}
