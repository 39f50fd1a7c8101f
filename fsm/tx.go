package fsm

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/internal/wire"
)

// Tx drafts a log entry. Reads through it see its own writes; nothing else does until the entry is
// committed. The entry applies only if no row that it writes has changed in the meantime.
type Tx struct {
	*View
	// Now is the one time that everything in the entry happens at.
	Now     time.Time
	before  *table
	written map[Key]struct{}
}

// Begin starts a draft on the present state.
func (f *FSM) Begin(now time.Time) *Tx {
	present := f.state.Load()
	return &Tx{View: &View{Index: present.index, table: present.table}, Now: now, before: present.table}
}

// write notes a row for the entry, and returns the draft's own table.
func (tx *Tx) write(kind protoreflect.FullName, key string) *table {
	if tx.written == nil {
		tx.table, tx.written = tx.before.clone(), map[Key]struct{}{}
	}
	tx.written[Key{kind, key}] = struct{}{}
	return tx.table
}

// Put stores value, which must not be changed afterwards, under its type and key.
func (tx *Tx) Put(key, group string, value proto.Message) {
	kind := proto.MessageName(value)
	tx.write(kind, key).put(&Row{Kind: kind, Key: key, Group: group, Value: value})
}

// Delete removes the row that has the type of like and this key, if there is one.
func (tx *Tx) Delete(key string, like proto.Message) {
	if row := tx.Row(proto.MessageName(like), key); row != nil {
		tx.write(row.Kind, key).delete(row)
	}
}

// Claim makes the entry conflict with any other that writes or claims a row, as a Put of its present value
// would. But the entry does not carry the value, and those who watch the row sleep on.
func (tx *Tx) Claim(key string, like proto.Message) { tx.write(proto.MessageName(like), key) }

// Empty reports whether nothing was written.
func (tx *Tx) Empty() bool { return len(tx.written) == 0 }

// Written yields the present value of each row that was put or claimed.
func (tx *Tx) Written() iter.Seq[proto.Message] {
	return func(yield func(proto.Message) bool) {
		for id := range tx.written {
			if row := tx.table.get(id.Kind, id.Key); row != nil && !yield(row.Value) {
				return
			}
		}
	}
}

// Entry returns the log entry. With a request id, it is applied at most once and reply is kept for
// whoever repeats the request.
func (tx *Tx) Entry(requestID string, reply []byte) ([]byte, error) {
	txn := &wire.Txn{Format: format, RequestId: requestID, Time: timestamppb.New(tx.Now), Reply: reply}
	for _, id := range slices.SortedFunc(maps.Keys(tx.written), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	}) {
		was, is := tx.before.get(id.Kind, id.Key), tx.table.get(id.Kind, id.Key)
		change := &wire.Row{Kind: string(id.Kind), Key: id.Key, Deleted: is == nil, Claimed: is != nil}
		if is != nil && is != was {
			var err error
			if change, err = encode(is); err != nil {
				return nil, err
			}
		}
		change.Version = was.version()
		txn.Changes = append(txn.Changes, change)
	}
	return proto.Marshal(txn)
}
