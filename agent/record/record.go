// Package record keeps a host's evidence until the servers have it: events, each holding the hash of
// the one before, in a file that outlives the agent. It never reorders events, or changes what one says.
package record

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"holdco/api"
	"holdco/internal/wire"
)

const (
	maxDetail = 4 << 20
	// maxBatch, with one event more, fits a gRPC message.
	maxBatch = 4 << 20
	// maxPending bounds what waits for the servers. Events beyond it are counted and dropped.
	maxPending = 256 << 20
	// compactAt is the size above which the file is cut down to what is still needed.
	compactAt = 1 << 20
)

// Log is one host's record.
type Log struct {
	host     string
	now      func() time.Time
	added    chan struct{}
	shipping sync.Mutex

	mu      sync.Mutex
	file    *spool
	seq     uint64
	hash    string
	pending [][]byte
	size    int
	dropped int
}

// Open continues the record in the file at path. Its first event says whether the last agent closed
// the record; if not, events just before it may be missing. An empty file goes on from start, where
// the record of an earlier host of this name ended.
func Open(path, host string, start *wire.RecordHead, now func() time.Time) (*Log, error) {
	l := &Log{host: host, now: now, added: make(chan struct{}, 1)}
	whole := true
	var err error
	l.file, err = openSpool(path, func(data []byte) bool {
		var event api.Event
		if proto.Unmarshal(data, &event) != nil || event.GetSeq() == 0 || l.seq > 0 && event.GetPrevious() != l.hash {
			return false
		}
		l.seq, whole = event.GetSeq(), event.GetKind() == wire.RecordClosed
		l.keep(data)
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("can't open the host's record: %w", err)
	}
	if l.seq == 0 {
		l.seq, l.hash, whole = start.GetSeq(), start.GetHash(), start.GetSeq() == 0
	}
	l.Append("", "", wire.RecordOpened, map[string]any{"whole": whole})
	return l, nil
}

func (l *Log) keep(data []byte) {
	l.hash, l.pending, l.size = wire.EventHash(data), append(l.pending, data), l.size+len(data)
}

// Append adds an event. It never waits for the servers.
func (l *Log) Append(firm, sandbox, kind string, detail map[string]any) {
	event, encoded := &api.Event{Firm: firm, Sandbox: sandbox, Kind: kind}, encodeDetail(detail)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped > 0 && l.write(&api.Event{Kind: wire.RecordDropped}, encodeDetail(map[string]any{"events": l.dropped})) {
		l.dropped = 0
	}
	if l.dropped > 0 || !l.write(event, encoded) {
		l.dropped++
	}
	select {
	case l.added <- struct{}{}:
	default:
	}
}

func (l *Log) write(event *api.Event, detail []byte) bool {
	event.Time, event.Host, event.Seq, event.Previous = timestamppb.New(l.now()), l.host, l.seq+1, l.hash
	data, err := proto.Marshal(event)
	data = wire.WithDetail(data, detail)
	if err != nil || l.size > maxPending || l.file.append(data) != nil {
		return false
	}
	l.seq++
	l.keep(data)
	return true
}

// Added yields after an Append.
func (l *Log) Added() <-chan struct{} { return l.added }

// Ship passes to send, in batches, every event that was appended before the call and not yet shipped.
// After a restart that may include some that were.
func (l *Log) Ship(send func(events [][]byte) error) error {
	l.shipping.Lock()
	defer l.shipping.Unlock()
	l.mu.Lock()
	events := l.pending
	l.mu.Unlock()
	if len(events) == 0 {
		return nil
	}
	// The servers must never hold an event that a crash could take from the file, or the chain would fork.
	if err := l.file.sync(); err != nil {
		return err
	}
	for len(events) > 0 {
		count, size := 0, 0
		for ; count < len(events) && size < maxBatch; count++ {
			size += len(events[count])
		}
		if err := send(events[:count]); err != nil {
			return err
		}
		if err := l.shipped(count, size); err != nil {
			return err
		}
		events = events[count:]
	}
	return nil
}

func (l *Log) shipped(count, size int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	needed := l.pending[count-1:] // the last one shipped stays, as the head of the chain
	l.pending, l.size = l.pending[count:], l.size-size
	if l.file.size < int64(compactAt+2*l.size) {
		return nil
	}
	return l.file.replace(needed)
}

// Close ends the record with an event that says so, ships what it can, and closes the file.
func (l *Log) Close(send func(events [][]byte) error) error {
	l.Append("", "", wire.RecordClosed, nil)
	_ = l.Ship(send) // what is left goes after the next start
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.file.sync(), l.file.close())
}
