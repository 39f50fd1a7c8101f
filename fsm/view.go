package fsm

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/internal/wire"
)

// View is the state at one moment. It remembers what was read through it, so that Wait can tell
// when that is out of date, and is therefore for one goroutine at a time.
type View struct {
	// Index is that of the last log entry that changed the state.
	Index uint64
	table *table
	fsm   *FSM // nil in a draft, which can't be watched
	read  []query
	seen  map[query]struct{} // indexes read, once that is long
}

// View returns the present state.
func (f *FSM) View() *View {
	now := f.state.Load()
	return &View{Index: now.index, table: now.table, fsm: f}
}

// Copy returns a view of the same state, through which nothing has been read.
func (v *View) Copy() *View { return &View{Index: v.Index, table: v.table, fsm: v.fsm} }

// With returns a view, which can't be watched, of the same state and more rows. In a draft, it lasts until the next write.
func (v *View) With(rows []*Row) *View {
	more := &View{Index: v.Index, table: v.table.clone()}
	for _, row := range rows {
		more.table.put(row)
	}
	return more
}

func (v *View) trackRead(q query) {
	const short = 16
	if _, seen := v.seen[q]; seen || v.fsm == nil || slices.Contains(v.read[:min(len(v.read), short)], q) {
		return
	}
	if v.read = append(v.read, q); len(v.read) > short {
		if v.seen == nil {
			v.seen = map[query]struct{}{}
		}
		v.seen[q] = struct{}{}
	}
}

// Row returns one row, or nil.
func (v *View) Row(kind protoreflect.FullName, key string) *Row {
	v.trackRead(query{byKey, kind, key})
	return v.table.get(kind, key)
}

// Rows returns the rows of a kind whose keys start with prefix, in key order.
func (v *View) Rows(kind protoreflect.FullName, prefix string) []*Row {
	return v.find(query{byPrefix, kind, prefix})
}

// Group returns the rows of a group, by kind and then key.
func (v *View) Group(name string) []*Row { return v.find(query{by: byGroup, text: name}) }

// All returns every row.
func (v *View) All() []*Row { return v.find(query{by: everything}) }

func (v *View) find(q query) []*Row {
	v.trackRead(q)
	return v.table.find(q)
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
