// Package fsm applies committed changes to in-memory tables, snapshots them and wakes those who
// watch. It runs no rules, reads no clock and has no side effects: the leader decides, and the log
// carries only the rows that result, so an old log replays the same after the rules change.
package fsm

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-memdb"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"holdco/internal/wire"
)

// format is the version of log entries and snapshots.
const format = 1

// requestMemory is how long a request id is remembered, far above the time that any caller retries.
const requestMemory = 15 * time.Minute

var (
	// ErrConflict means that a row changed after the transaction read it. Nothing was applied.
	ErrConflict = errors.New("a row changed since it was read")
	// ErrRepeated means that the request id was applied before. View.Reply has its answer.
	ErrRepeated = errors.New("the request was already applied")
)

// Row is one stored value. Rows are shared between readers and must not be changed.
type Row struct {
	ID      string // kind, a space, key
	Key     string
	Group   string // optional; gathers rows of any kind, to be listed and watched together
	Version uint64 // the index of the log entry that wrote it
	Value   proto.Message
}

const (
	table        = "rows"
	requestGroup = "request/"
)

func rowID(kind protoreflect.FullName, key string) string { return string(kind) + " " + key }

// FSM is a raft.FSM.
type FSM struct {
	mu    sync.RWMutex // makes a commit and its index visible together
	db    *memdb.MemDB
	index uint64
}

// New returns an empty FSM.
func New() *FSM {
	db, err := memdb.NewMemDB(&memdb.DBSchema{Tables: map[string]*memdb.TableSchema{table: {
		Name: table,
		Indexes: map[string]*memdb.IndexSchema{
			"id":    {Name: "id", Unique: true, Indexer: &memdb.StringFieldIndex{Field: "ID"}},
			"group": {Name: "group", AllowMissing: true, Indexer: &memdb.StringFieldIndex{Field: "Group"}},
		},
	}}})
	must(err)
	return &FSM{db: db}
}

// Apply applies one entry and returns nil, ErrConflict or ErrRepeated. It panics on an entry that
// it can't read, since skipping one would leave this server with a state of its own.
func (f *FSM) Apply(entry *raft.Log) any {
	var txn wire.Txn
	must(proto.Unmarshal(entry.Data, &txn))
	must(checkFormat(txn.GetFormat()))

	w := f.db.Txn(true)
	defer w.Abort()
	if err := check(w, &txn); err != nil {
		return err
	}
	for _, change := range txn.GetChanges() {
		if change.GetDeleted() {
			_, err := w.DeleteAll(table, "id", rowID(protoreflect.FullName(change.GetKind()), change.GetKey()))
			must(err)
			continue
		}
		row, err := decode(change, entry.Index)
		must(err)
		must(w.Insert(table, row))
	}
	remember(w, &txn, entry.Index)
	f.commit(w, entry.Index)
	return nil
}

func (f *FSM) commit(w *memdb.Txn, index uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.index = index
	w.Commit()
}

func check(w *memdb.Txn, txn *wire.Txn) error {
	version := func(id string) uint64 {
		found, err := w.First(table, "id", id)
		must(err)
		if found == nil {
			return 0
		}
		return found.(*Row).Version
	}
	if id := txn.GetRequestId(); id != "" && version(rowID(kindOf[*wire.Request](), id)) != 0 {
		return ErrRepeated
	}
	for _, change := range txn.GetChanges() {
		if version(rowID(protoreflect.FullName(change.GetKind()), change.GetKey())) != change.GetVersion() {
			return ErrConflict
		}
	}
	return nil
}

// remember forgets old request ids, which their groups keep in order of age, and stores this one.
func remember(w *memdb.Txn, txn *wire.Txn, index uint64) {
	horizon := txn.GetTime().AsTime().Add(-requestMemory)
	for {
		oldest, err := w.First(table, "group_prefix", requestGroup)
		must(err)
		if oldest == nil || oldest.(*Row).Value.(*wire.Request).GetTime().AsTime().After(horizon) {
			break
		}
		must(w.Delete(table, oldest))
	}
	if id := txn.GetRequestId(); id != "" {
		must(w.Insert(table, &Row{
			ID: rowID(kindOf[*wire.Request](), id), Key: id, Version: index,
			Group: fmt.Sprintf("%s%020d", requestGroup, index),
			Value: &wire.Request{Time: txn.GetTime(), Reply: txn.GetReply()},
		}))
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
	key := stored.GetKey()
	return &Row{ID: rowID(kind, key), Key: key, Group: stored.GetGroup(), Version: version, Value: value}, nil
}

func encode(row *Row) (*wire.Row, error) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(row.Value)
	kind := string(proto.MessageName(row.Value))
	return &wire.Row{Kind: kind, Key: row.Key, Group: row.Group, Version: row.Version, Value: value}, err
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
