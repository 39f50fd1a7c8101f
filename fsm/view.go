package fsm

import (
	"context"

	"github.com/hashicorp/go-memdb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/internal/wire"
)

// View is the state at one moment. It remembers what was read through it, so that Wait can tell
// when that is out of date, and is therefore for one goroutine at a time.
type View struct {
	// Index is that of the last log entry that changed the state.
	Index uint64
	txn   *memdb.Txn
	read  memdb.WatchSet
}

// View returns the present state.
func (f *FSM) View() *View {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return &View{Index: f.index, txn: f.db.Txn(false), read: memdb.NewWatchSet()}
}

// Copy returns a view of the same state, for another goroutine.
func (v *View) Copy() *View { return &View{Index: v.Index, txn: v.txn, read: memdb.NewWatchSet()} }

// Wait blocks until something read through v may have changed, or ctx ends.
func (v *View) Wait(ctx context.Context) error { return v.read.WatchCtx(ctx) }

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

// Row returns one row, or nil.
func (v *View) Row(kind protoreflect.FullName, key string) *Row {
	changed, found, err := v.txn.FirstWatch(table, "id", rowID(kind, key))
	must(err)
	v.read.Add(changed)
	row, _ := found.(*Row)
	return row
}

// Rows returns the rows of a kind whose keys start with prefix, in key order.
func (v *View) Rows(kind protoreflect.FullName, prefix string) []*Row {
	return v.scan("id_prefix", rowID(kind, prefix))
}

// Group returns the rows of a group, by kind and then key.
func (v *View) Group(name string) []*Row { return v.scan("group", name) }

func (v *View) scan(index, arg string) []*Row {
	it, err := v.txn.Get(table, index, arg)
	must(err)
	v.read.Add(it.WatchCh())
	var rows []*Row
	for row := it.Next(); row != nil; row = it.Next() {
		rows = append(rows, row.(*Row))
	}
	return rows
}

// Reply returns what an applied request was answered with.
func (v *View) Reply(requestID string) (reply []byte, applied bool) {
	request := Get[*wire.Request](v, requestID)
	return request.GetReply(), request != nil
}

// Get returns the value of type M under key, or nil.
func Get[M proto.Message](v *View, key string) (value M) {
	if row := v.Row(kindOf[M](), key); row != nil {
		return row.Value.(M)
	}
	return value
}

// List returns the values of type M whose keys start with prefix, in key order.
func List[M proto.Message](v *View, prefix string) []M {
	return Values[M](v.Rows(kindOf[M](), prefix))
}

// Values returns those values of rows that have type M.
func Values[M proto.Message](rows []*Row) []M {
	values := make([]M, 0, len(rows))
	for _, row := range rows {
		if value, ok := row.Value.(M); ok {
			values = append(values, value)
		}
	}
	return values
}

func kindOf[M proto.Message]() protoreflect.FullName {
	var none M
	return proto.MessageName(none)
}
