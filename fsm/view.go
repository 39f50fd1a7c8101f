package fsm

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"holdco/internal/wire"
)

// View is the state at one moment. It remembers what was read through it, so that Wait can tell when any of that has changed. It
// is therefore not safe for concurrent use.
type View struct {
	// Index is the index of the last log entry that changed the state.
	Index uint64
	table *table
	fsm   *FSM // nil in a transaction, which can't be watched
	read  []query
	seen  map[query]struct{} // the queries in read beyond the first few, for finding repeats quickly
}

// View returns the current state.
func (f *FSM) View() *View {
	now := f.state.Load()
	return &View{Index: now.index, table: now.table, fsm: f}
}

// Copy returns a view of the same state that has not read anything yet.
func (v *View) Copy() *View { return &View{Index: v.Index, table: v.table, fsm: v.fsm} }

// With returns a view of the same state plus more rows. The result can't be watched. If v belongs to a transaction, the result is
// valid only until that transaction's next write.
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
	v.read = append(v.read, q)
	if len(v.read) > short {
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

func (v *View) All() []*Row { return v.find(query{by: everything}) }

func (v *View) find(q query) []*Row {
	v.trackRead(q)
	return v.table.find(q)
}

// Reply returns the stored reply to a request, and whether the request has been applied.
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

// Values returns the values of the rows that have type M.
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
