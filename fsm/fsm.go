// Package fsm is the state machine that Raft drives on every server. It applies committed changes to in-memory tables of rows,
// takes snapshots, and wakes the goroutines that watch rows. It has no business logic, reads no clock and has no side effects. The
// leader makes each decision and the log carries only the resulting rows, so an old log replays the same under new code.
package fsm

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"holdco/internal/wire"
)

// format is the version of log entries and snapshots.
const format = 1

// requestRetention is how long a request id is remembered. It is far longer than any caller keeps retrying.
const requestRetention = 15 * time.Minute

var (
	// ErrConflict means that a row which the transaction writes or claims has changed since the transaction began. Nothing was applied.
	ErrConflict = errors.New("a row changed since it was read")
	// ErrRepeated means that an entry with the same request id was applied before. View.Reply returns that entry's reply.
	ErrRepeated = errors.New("the request was already applied")
)

const requestGroup = "request/"

// FSM holds the cluster's state. It implements raft.BatchingFSM.
type FSM struct {
	state atomic.Pointer[state]

	mu       sync.Mutex // makes a commit and the notification of its watchers one step
	watchers watchers
}

// state holds all rows as they are after the log entry at index.
type state struct {
	index uint64
	table *table
}

func New() *FSM {
	f := &FSM{watchers: watchers{byQuery: map[query]map[*Watch]struct{}{}, prefixes: map[int]int{}}}
	f.state.Store(&state{table: newTable()})
	return f
}

// Apply applies one entry and returns nil, ErrConflict or ErrRepeated. It panics on an entry that it can't read, because skipping
// the entry would make this server's state differ from the others'.
func (f *FSM) Apply(entry *raft.Log) any { return f.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch is Apply for each of entries. Readers see only the state after the last entry.
func (f *FSM) ApplyBatch(entries []*raft.Log) []any {
	results, last := make([]any, len(entries)), f.state.Load()
	next := &batch{state: state{last.index, last.table.clone()}}
	for i, entry := range entries {
		if entry.Type == raft.LogCommand {
			results[i] = next.apply(entry)
		}
	}
	f.commit(next)
	return results
}

// batch is the next state, while entries are being applied to it.
type batch struct {
	state
	// changed lists the rows whose watchers must be woken. A row that moved to another group is listed twice, with its old and its new
	// group, so that the watchers of both groups are woken.
	changed []*Row
	// oldest caches the row of the oldest stored request id. It is nil if that row has to be looked up.
	oldest *Row
}

func (f *FSM) commit(b *batch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state.Store(&state{b.index, b.table})
	if len(f.watchers.byQuery) > 0 {
		for _, row := range b.changed {
			f.watchers.notify(row)
		}
	}
}

func (b *batch) put(row *Row) {
	if old := b.table.put(row); old != nil && old.Group != row.Group {
		b.changed = append(b.changed, old)
	}
	b.changed = append(b.changed, row)
}

func (b *batch) delete(row *Row) {
	b.table.delete(row)
	b.changed = append(b.changed, row)
}

func (b *batch) apply(entry *raft.Log) error {
	var txn wire.Txn
	must(proto.Unmarshal(entry.Data, &txn))
	must(checkFormat(txn.GetFormat()))
	if id := txn.GetRequestId(); id != "" && b.table.get(kindOf[*wire.Request](), id) != nil {
		return ErrRepeated
	}
	found := make([]*Row, len(txn.GetChanges()))
	for i, change := range txn.GetChanges() {
		found[i] = b.table.get(protoreflect.FullName(change.GetKind()), change.GetKey())
		if found[i].version() != change.GetVersion() {
			return ErrConflict
		}
	}
	for i, change := range txn.GetChanges() {
		switch {
		case !change.GetDeleted() && !change.GetClaimed():
			row, err := decode(change, entry.Index)
			must(err)
			b.put(row)
		case found[i] == nil:
		case change.GetDeleted():
			b.delete(found[i])
		default:
			claimed := *found[i]
			claimed.Version = entry.Index
			b.table.put(&claimed)
		}
	}
	b.index = entry.Index
	b.recordRequest(&txn)
	return nil
}

func (r *Row) version() uint64 {
	if r == nil {
		return 0
	}
	return r.Version
}

// recordRequest deletes the request ids that have expired, and stores txn's request id. Each id's row gets a group name that ends in
// its log index, so that the oldest id comes first in the index of groups and is quick to find.
func (b *batch) recordRequest(txn *wire.Txn) {
	horizon := txn.GetTime().AsTime().Add(-requestRetention)
	for {
		if b.oldest == nil {
			b.oldest = b.table.firstIn(requestGroup)
		}
		if b.oldest == nil || b.oldest.Value.(*wire.Request).GetTime().AsTime().After(horizon) {
			break
		}
		b.delete(b.oldest)
		b.oldest = nil
	}
	if id := txn.GetRequestId(); id != "" {
		b.put(&Row{
			Kind: kindOf[*wire.Request](), Key: id, Version: b.index, Group: fmt.Sprintf("%s%020d", requestGroup, b.index),
			Value: &wire.Request{Time: txn.GetTime(), Reply: txn.GetReply()},
		})
	}
}

func decode(stored *wire.Row, version uint64) (*Row, error) {
	kind := protoreflect.FullName(stored.GetKind())
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(kind)
	if err != nil {
		return nil, fmt.Errorf("the cluster stores a %s, which this version of holdco does not know; upgrade this server", kind)
	}
	value := messageType.New().Interface()
	if err := proto.Unmarshal(stored.GetValue(), value); err != nil {
		return nil, fmt.Errorf("reading %s %q: %w", kind, stored.GetKey(), err)
	}
	// Taking the kind from the descriptor lets all rows of a kind share one string.
	return &Row{Kind: messageType.Descriptor().FullName(), Key: stored.GetKey(), Group: stored.GetGroup(), Version: version, Value: value}, nil
}

func encode(row *Row) (*wire.Row, error) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(row.Value)
	return &wire.Row{Kind: string(proto.MessageName(row.Value)), Key: row.Key, Group: row.Group, Version: row.Version, Value: value}, err
}

func checkFormat(found uint32) error {
	if found != format {
		return fmt.Errorf("the Raft data has format %d and this version of holdco reads format %d; upgrade this server", found, format)
	}
	return nil
}

func must(err error) {
	if err != nil {
		panic("fsm: " + err.Error())
	}
}
