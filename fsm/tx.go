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

// Tx is a transaction, which builds one log entry. Reads through the Tx see its writes, but other readers don't until the entry is
// committed. The entry applies only if no row that it writes has changed in the meantime.
type Tx struct {
	*View
	// Now is the time at which everything in the transaction happens.
	Now     time.Time
	before  *table
	written map[Key]struct{}
}

// Begin starts a transaction on the current state.
func (f *FSM) Begin(now time.Time) *Tx {
	present := f.state.Load()
	return &Tx{View: &View{Index: present.index, table: present.table}, Now: now, before: present.table}
}

// write marks a row as written, and returns the table to write it in. The first call clones the table, so others see no change.
func (tx *Tx) write(kind protoreflect.FullName, key string) *table {
	if tx.written == nil {
		tx.table, tx.written = tx.before.clone(), map[Key]struct{}{}
	}
	tx.written[Key{kind, key}] = struct{}{}
	return tx.table
}

// Put stores value under its type and key. The value must not be changed afterwards.
func (tx *Tx) Put(key, group string, value proto.Message) {
	kind := proto.MessageName(value)
	tx.write(kind, key).put(&Row{Kind: kind, Key: key, Group: group, Value: value})
}

// Delete removes the row that has this key and the same type as like, if there is such a row.
func (tx *Tx) Delete(key string, like proto.Message) {
	if row := tx.Row(proto.MessageName(like), key); row != nil {
		tx.write(row.Kind, key).delete(row)
	}
}

// Claim makes the transaction conflict with any other that writes or claims the same row, as a Put of the row's current value
// would. But the log entry does not carry the value, and the row's watchers are not woken.
func (tx *Tx) Claim(key string, like proto.Message) { tx.write(proto.MessageName(like), key) }

// Empty reports whether nothing was written.
func (tx *Tx) Empty() bool { return len(tx.written) == 0 }

// Written yields the current value of each row that was put or claimed.
func (tx *Tx) Written() iter.Seq[proto.Message] {
	return func(yield func(proto.Message) bool) {
		for id := range tx.written {
			if row := tx.table.get(id.Kind, id.Key); row != nil && !yield(row.Value) {
				return
			}
		}
	}
}

// Entry encodes the transaction as a log entry. An entry with a request id is applied at most once, and reply is stored for a
// caller that repeats the request.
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
