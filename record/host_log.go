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
	// maxBatch is the size at which Ship ends a batch. It leaves room in a gRPC message for the event that crosses the limit.
	maxBatch = 4 << 20
	// maxBacklog is how many bytes of events may wait for the servers before the host freezes its sandboxes. backlogSlack is the extra
	// room for the events of work that was already under way.
	maxBacklog   = 256 << 20
	backlogSlack = 32 << 20
	// The file is rewritten without the shipped events once its size reaches compactAt bytes plus twice the size of the unshipped events.
	compactAt = 1 << 20
)

// Log is the host's side of the record. It keeps events in a file, which outlives the agent, until the servers have them. It never
// reorders events or changes their content.
type Log struct {
	host     string
	now      func() time.Time
	added    chan struct{}
	shipping sync.Mutex

	mu    sync.Mutex
	file  *logFile
	chain Chain
	// unshipped holds the events that are in the file and that the servers may lack.
	unshipped     [][]byte
	unshippedSize int
	backlogLimit  int
	// queue holds the events that could not be written to the file yet, and lost counts those that did not fit the queue.
	queue     []queuedEvent
	queueSize int
	lost      map[subject]Lost
}

// Open continues the record in the file at path, and appends an Opened event. If the file is empty, the chain continues
// from start, which is where the record of an earlier host of this name ended.
func Open(path, host string, start *wire.RecordHead, now func() time.Time) (*Log, error) {
	l := &Log{host: host, now: now, added: make(chan struct{}, 1), backlogLimit: maxBacklog, lost: map[subject]Lost{}}
	whole := true
	file, truncated, err := openLogFile(path, func(data []byte) bool {
		event := &api.Event{}
		// The file's first event may have any sequence number, since the events already sent are removed from the file.
		first := l.chain.Seq == 0
		if proto.Unmarshal(data, event) != nil || !l.chain.accept(event, data, first) {
			return false
		}
		whole = event.GetKind() == KindClosed
		l.addUnshipped(data)
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("can't open the host's record: %w", err)
	}
	l.file = file
	if l.chain.Seq == 0 {
		l.chain, whole = ChainAt(start), start.GetSeq() == 0
	}
	l.Append("", "", Opened{Whole: whole && !truncated})
	return l, nil
}

func (l *Log) addUnshipped(data []byte) {
	l.unshipped, l.unshippedSize = append(l.unshipped, data), l.unshippedSize+len(data)
}

// Append adds an event. It never waits for the servers or for room on the disk. If the write fails, Log.Trouble reports why.
func (l *Log) Append(firm, sandbox string, detail Detail) {
	encoded := encodeDetail(detail)
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.writeQueue()
	l.enqueue(queuedEvent{l.newEvent(firm, sandbox, detail.Kind()), encoded})
	_ = l.writeQueue()
}

func (l *Log) newEvent(firm, sandbox, kind string) *api.Event {
	return &api.Event{Time: timestamppb.New(l.now()), Host: l.host, Firm: firm, Sandbox: sandbox, Kind: kind}
}

func (l *Log) write(e queuedEvent) error {
	if l.unshippedSize > l.backlogLimit+backlogSlack {
		return errors.New("too much of it has yet to reach the servers")
	}
	chain := l.chain // This is a copy, so that l.chain advances only once the event is in the file.
	data, err := chain.appendOne(e.event, e.detail)
	if err != nil {
		return err
	}
	if err := l.file.append(data); err != nil {
		return err
	}
	l.chain = chain
	l.addUnshipped(data)
	select {
	case l.added <- struct{}{}:
	default:
	}
	return nil
}

// Added returns a channel that receives a value when there are new events to send to the servers.
func (l *Log) Added() <-chan struct{} { return l.added }

// Ship passes to send, in batches, every event that was appended before the call and that the servers don't have yet. After a
// restart it may send some events again. It fails if any event could not be written to the file, since that event is not sent.
func (l *Log) Ship(send func(events [][]byte) error) error {
	l.shipping.Lock()
	defer l.shipping.Unlock()
	l.mu.Lock()
	writeErr := l.writeQueue()
	events := l.unshipped
	l.mu.Unlock()
	if len(events) == 0 {
		return writeErr
	}
	// Sync before sending. Otherwise a crash could lose an event that the servers already have, and the host would reuse its number.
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
		l.markShipped(count, size)
		events = events[count:]
	}
	return writeErr
}

func (l *Log) markShipped(count, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	needed := l.unshipped[count-1:] // The last shipped event stays in the file, so that a restart finds the chain's end.
	l.unshipped, l.unshippedSize = l.unshipped[count:], l.unshippedSize-size
	if l.file.size >= int64(compactAt+2*l.unshippedSize) {
		_ = l.file.replace(needed) // On a full disk the file stays as it is, until the next batch.
	}
}

// Close appends an event of KindClosed, ships what it can, and closes the file.
func (l *Log) Close(send func(events [][]byte) error) error {
	l.Append("", "", closed{})
	_ = l.Ship(send) // Events that are not shipped now are shipped after the next start.
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(l.file.sync(), l.file.close())
}

type closed struct{}

func (closed) Kind() string { return KindClosed }

// Rechain repairs the record of a host whose data folder was restored from a copy, so that its chain has diverged from the servers'.
// The new chain starts after the servers' last event. It has an Opened event with Copy set, to mark the break, and then the host's
// events that the servers lack, under new sequence numbers.
func (l *Log) Rechain(fork *wire.RecordFork) error {
	l.shipping.Lock()
	defer l.shipping.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	opened := l.newEvent("", "", KindOpened)
	opened.Detail, _ = ToStruct(Opened{Copy: true})
	events := []*api.Event{opened}
	for _, data := range l.unshipped {
		event := &api.Event{}
		if err := proto.Unmarshal(data, event); err != nil {
			return err
		}
		if event.GetSeq() > fork.GetShared() {
			events = append(events, event)
		}
	}
	chain := ChainAt(fork.GetHead())
	encoded, err := chain.Append(events...)
	if err != nil {
		return err
	}
	if err := l.file.replace(encoded); err != nil {
		return err
	}
	l.chain, l.unshipped, l.unshippedSize = chain, nil, 0
	for _, data := range encoded {
		l.addUnshipped(data)
	}
	return nil
}
