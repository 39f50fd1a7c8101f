package fsm

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// watchers indexes the watches by query, so that a changed row wakes only the watches that it affects. Thousands of hosts each
// watch for rows that don't exist yet, and a coarser index would wake all of them at every commit.
type watchers struct {
	byQuery map[query]map[*Watch]struct{}
	// prefixes counts the watched key prefixes by their length, so that notify looks up only those lengths of a changed row's key.
	prefixes map[int]int
}

func (all *watchers) add(w *Watch) {
	for _, q := range w.queries {
		if all.byQuery[q] == nil {
			all.byQuery[q] = map[*Watch]struct{}{}
			if q.by == byPrefix {
				all.prefixes[len(q.text)]++
			}
		}
		all.byQuery[q][w] = struct{}{}
	}
}

func (all *watchers) remove(w *Watch) {
	for _, q := range w.queries {
		set := all.byQuery[q]
		delete(set, w)
		if set == nil || len(set) > 0 {
			continue
		}
		delete(all.byQuery, q)
		if q.by == byPrefix {
			all.prefixes[len(q.text)]--
			if all.prefixes[len(q.text)] == 0 {
				delete(all.prefixes, len(q.text))
			}
		}
	}
	w.queries = nil
}

func (all *watchers) notify(row *Row) {
	wake := func(q query) {
		for w := range all.byQuery[q] {
			if w.rows != nil {
				w.rows[Key{row.Kind, row.Key}] = struct{}{}
			}
			w.fire()
		}
	}
	wake(query{byKey, row.Kind, row.Key})
	wake(query{by: byGroup, text: row.Group})
	wake(query{by: everything})
	for length := range all.prefixes {
		if length <= len(row.Key) {
			wake(query{byPrefix, row.Kind, row.Key[:length]})
		}
	}
}

// Watch reports when the rows that a view has read have changed.
type Watch struct {
	fsm *FSM
	// The FSM's mutex guards the remaining fields.
	queries []query
	fired   bool
	changed chan struct{}
	rows    map[Key]struct{} // the keys that have changed; only Follow sets this
}

func (w *Watch) fire() {
	if !w.fired {
		w.fired = true
		close(w.changed)
	}
}

// Watch starts watching everything that has been read through v so far. The caller must call Stop.
func (v *View) Watch() *Watch {
	f, w := v.fsm, &Watch{fsm: v.fsm, queries: v.read, changed: make(chan struct{})}
	f.mu.Lock()
	f.watchers.add(w)
	now := f.state.Load()
	f.mu.Unlock()
	same := func(a, b *Row) bool { return a.Value == b.Value }
	if now.table != v.table && slices.ContainsFunc(v.read, func(q query) bool { return !slices.EqualFunc(v.table.find(q), now.table.find(q), same) }) {
		f.mu.Lock()
		defer f.mu.Unlock()
		w.fire()
	}
	return w
}

// Changed returns a channel that is closed once a row that was read is written, or a row that a read would have found is added.
func (w *Watch) Changed() <-chan struct{} { return w.changed }

// IsCurrent reports whether the same reads would still find the same values, and returns the current index.
func (w *Watch) IsCurrent() (index uint64, current bool) {
	w.fsm.mu.Lock()
	defer w.fsm.mu.Unlock()
	return w.fsm.state.Load().index, !w.fired
}

// Stop ends the watch, which then counts as changed.
func (w *Watch) Stop() {
	w.fsm.mu.Lock()
	defer w.fsm.mu.Unlock()
	w.fsm.watchers.remove(w)
	w.fire()
}

// Wait blocks until something read through v has changed, or ctx ends.
func (v *View) Wait(ctx context.Context) error {
	w := v.Watch()
	defer w.Stop()
	select {
	case <-w.changed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Until calls done on each new state until it returns true or an error.
func (f *FSM) Until(ctx context.Context, done func(*View) (bool, error)) error {
	for {
		view := f.View()
		if ok, err := done(view); ok || err != nil {
			return err
		}
		if err := view.Wait(ctx); err != nil {
			return err
		}
	}
}

// Key identifies a row.
type Key struct {
	Kind protoreflect.FullName
	Key  string
}

// Follow calls onChange with the keys of all rows of the given kinds. Until ctx ends, it then calls onChange with the keys of the
// rows that have been written or deleted since the last call. It is for a loop that can't afford to read all rows each time.
func (f *FSM) Follow(ctx context.Context, kinds []proto.Message, onChange func(*View, []Key)) {
	w := &Watch{fsm: f, changed: make(chan struct{}), rows: map[Key]struct{}{}}
	for _, kind := range kinds {
		w.queries = append(w.queries, query{by: byPrefix, kind: proto.MessageName(kind)})
	}
	defer w.Stop()
	f.mu.Lock()
	f.watchers.add(w)
	view := f.View()
	f.mu.Unlock()
	var keys []Key
	for _, q := range w.queries {
		for _, row := range view.table.find(q) {
			keys = append(keys, Key{row.Kind, row.Key})
		}
	}
	for {
		onChange(view, keys)
		select {
		case <-w.changed:
		case <-ctx.Done():
			return
		}
		f.mu.Lock()
		rows := w.rows
		view, w.rows, w.fired, w.changed = f.View(), map[Key]struct{}{}, false, make(chan struct{})
		f.mu.Unlock()
		keys = slices.Collect(maps.Keys(rows))
	}
}
