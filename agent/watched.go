package agent

import (
	"context"
	"sync"
)

// watched is a value that goroutines in the agent can wait on. Its zero value is ready to use.
type watched[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// load returns the value, and a channel that is closed at the next store.
func (w *watched[T]) load() (_ T, changed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.value, w.changed
}

func (w *watched[T]) store(value T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed != nil {
		close(w.changed)
	}
	w.value, w.changed = value, nil
}

// await returns nil once ready accepts the value, or an error if ctx ends first.
func (w *watched[T]) await(ctx context.Context, ready func(T) bool) error {
	for value, changed := w.load(); !ready(value); value, changed = w.load() {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
