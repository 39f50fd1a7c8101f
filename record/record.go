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
	// Once maxBacklog waits for the servers, so does work. backlogSlack is for the events that were under way.
	maxBacklog   = 256 << 20
	backlogSlack = 32 << 20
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

	backlogLimit int
	waiting      []entry
	waitingSize  int
	dropped      map[subject]map[string]int // by kind
}

// Open continues the record in the file at path. Its first event says whether the last agent closed
// the record; if not, events just before it may be missing. An empty file goes on from start, where
// the record of an earlier host of this name ended.
func Open(path, host string, start *wire.RecordHead, now func() time.Time) (*Log, error) {
	l := &Log{host: host, now: now, added: make(chan struct{}, 1), backlogLimit: maxBacklog, dropped: map[subject]map[string]int{}}
	whole := true
	file, cut, err := openSpool(path, func(data []byte) bool {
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
	l.file = file
	if l.seq == 0 {
		l.seq, l.hash, whole = start.GetSeq(), start.GetHash(), start.GetSeq() == 0
	}
	l.Append("", "", wire.RecordOpened, map[string]any{"whole": whole && !cut})
	return l, nil
}

func (l *Log) keep(data []byte) {
	l.hash, l.pending, l.size = wire.EventHash(data), append(l.pending, data), l.size+len(data)
}

// Append adds an event. It never waits, for the servers or for the disk.
func (l *Log) Append(firm, sandbox, kind string, detail map[string]any) {
	encoded := encodeDetail(detail)
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.writeWaiting() // Trouble reports what these two meet.
	l.enqueue(l.stamp(firm, sandbox, kind, encoded))
	_ = l.writeWaiting()
}

func (l *Log) stamp(firm, sandbox, kind string, detail []byte) entry {
	return entry{&api.Event{Time: timestamppb.New(l.now()), Host: l.host, Firm: firm, Sandbox: sandbox, Kind: kind}, detail}
}

func (l *Log) write(e entry) error {
	if l.size > l.backlogLimit+backlogSlack {
		return errors.New("too much of it has yet to reach the servers")
	}
	e.event.Seq, e.event.Previous = l.seq+1, l.hash
	data, err := proto.Marshal(e.event)
	if err != nil {
		return err
	}
	data = wire.WithDetail(data, e.detail)
	if err := l.file.append(data); err != nil {
		return err
	}
	l.seq++
	l.keep(data)
	select {
	case l.added <- struct{}{}:
	default:
	}
	return nil
}

// Added yields after an Append.
func (l *Log) Added() <-chan struct{} { return l.added }

// Ship passes to send, in batches, every event that was appended before the call and not yet shipped.
// After a restart that may include some that were. It fails if any could not be written, and so is not sent.
func (l *Log) Ship(send func(events [][]byte) error) error {
	l.shipping.Lock()
	defer l.shipping.Unlock()
	l.mu.Lock()
	unwritten := l.writeWaiting()
	events := l.pending
	l.mu.Unlock()
	if len(events) == 0 {
		return unwritten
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
		l.shipped(count, size)
		events = events[count:]
	}
	return unwritten
}

func (l *Log) shipped(count, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	needed := l.pending[count-1:] // the last one shipped stays, as the head of the chain
	l.pending, l.size = l.pending[count:], l.size-size
	if l.file.size >= int64(compactAt+2*l.size) {
		_ = l.file.replace(needed) // On a full disk the file stays as it is, until the next batch.
	}
}

// Close ends the record with an event that says so, ships what it can, and closes the file.
func (l *Log) Close(send func(events [][]byte) error) error {
	l.Append("", "", wire.RecordClosed, nil)
	_ = l.Ship(send) // what is left goes after the next start
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.file.sync(), l.file.close())
}
