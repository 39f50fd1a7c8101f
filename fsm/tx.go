package fsm

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/internal/wire"
)

// Tx drafts a log entry. Reads through it see its own writes; nothing else does until the entry is
// committed. The entry applies only if no row that it writes has changed in the meantime.
type Tx struct {
	*View
	// Now is the one time that everything in the entry happens at.
	Now     time.Time
	before  *View
	written map[string]*Row // by ID; the row as last put, or as it was before it was deleted
}

// Begin starts a draft on the present state.
func (f *FSM) Begin(now time.Time) *Tx {
	f.mu.RLock()
	defer f.mu.RUnlock()
	private := f.db.Snapshot()
	return &Tx{
		View:    &View{Index: f.index, txn: private.Txn(true), read: map[<-chan struct{}]struct{}{}},
		Now:     now,
		before:  &View{txn: private.Txn(false), read: map[<-chan struct{}]struct{}{}},
		written: map[string]*Row{},
	}
}

// Put stores value, which must not be changed afterwards, under its type and key.
func (tx *Tx) Put(key, group string, value proto.Message) {
	row := &Row{ID: rowID(proto.MessageName(value), key), Key: key, Group: group, Value: value}
	must(tx.txn.Insert(table, row))
	tx.written[row.ID] = row
}

// Delete removes the row that has the type of like and this key, if there is one.
func (tx *Tx) Delete(key string, like proto.Message) {
	if row := tx.Row(proto.MessageName(like), key); row != nil {
		must(tx.txn.Delete(table, row))
		tx.written[row.ID] = row
	}
}

// Empty reports whether nothing was written.
func (tx *Tx) Empty() bool { return len(tx.written) == 0 }

// Entry returns the log entry. With a request id, it is applied at most once and reply is kept for
// whoever repeats the request.
func (tx *Tx) Entry(requestID string, reply []byte) ([]byte, error) {
	txn := &wire.Txn{Format: format, RequestId: requestID, Time: timestamppb.New(tx.Now), Reply: reply}
	for _, id := range slices.Sorted(maps.Keys(tx.written)) {
		row := tx.written[id]
		kind := proto.MessageName(row.Value)
		change := &wire.Row{Kind: string(kind), Key: row.Key, Deleted: true}
		if tx.Row(kind, row.Key) != nil {
			var err error
			if change, err = encode(row); err != nil {
				return nil, err
			}
		}
		if found := tx.before.Row(kind, row.Key); found != nil {
			change.Version = found.Version
		}
		txn.Changes = append(txn.Changes, change)
	}
	return proto.Marshal(txn)
}
