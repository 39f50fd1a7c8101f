package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"holdco/api"
)

// This file queues the events that can't be written to the host's file yet, because the disk is full or too many events are unsent. The
// agent then freezes its sandboxes (see Trouble), so the queue gets only the events of work that was already under way.

const (
	// maxQueue bounds the queue's memory. Events beyond it are counted and dropped.
	maxQueue = 64 << 20
	// queueOverhead is the memory that a queued event takes besides its detail.
	queueOverhead = 256
)

// queuedEvent is an event that has its time, but no sequence number yet.
type queuedEvent struct {
	event  *api.Event
	detail []byte
}

// subject is the firm and the sandbox that an event is about.
type subject struct{ firm, sandbox string }

// Trouble writes as many queued events as it can. It then returns the reason why the host should do no more work, or "".
func (l *Log) Trouble() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch err := l.writeQueue(); {
	case err != nil:
		return fmt.Sprintf("its record can't be written (%v); free some room, or check the disk", err)
	case l.unshippedSize > l.backlogLimit:
		return fmt.Sprintf("%d MiB of its record have yet to reach the servers; check that they run and have disk space", l.backlogLimit>>20)
	}
	return ""
}

// enqueue adds an event to the queue, or drops and counts it if the queue is full. After one drop, every event is dropped until
// the Lost events that hold the counts are written. So the Lost events mark the exact place of the gap in the chain.
func (l *Log) enqueue(e queuedEvent) {
	size := len(e.detail) + queueOverhead
	if len(l.lost) == 0 && l.queueSize+size <= maxQueue {
		l.queue, l.queueSize = append(l.queue, e), l.queueSize+size
		return
	}
	about := subject{e.event.GetFirm(), e.event.GetSandbox()}
	lost := l.lost[about]
	if lost.ByKind == nil {
		lost.ByKind = map[string]int{}
	}
	lost.Events++
	lost.ByKind[e.event.GetKind()]++
	l.lost[about] = lost
}

// writeQueue writes the queued events, and then a Lost event for each sandbox whose events were dropped.
func (l *Log) writeQueue() error {
	for len(l.queue) > 0 {
		if err := l.write(l.queue[0]); err != nil {
			return err
		}
		l.queueSize -= len(l.queue[0].detail) + queueOverhead
		l.queue[0] = queuedEvent{}
		l.queue = l.queue[1:]
	}
	if len(l.lost) == 0 {
		return nil
	}
	for _, about := range slices.SortedFunc(maps.Keys(l.lost), func(a, b subject) int { return cmp.Compare(a.sandbox, b.sandbox) }) {
		if err := l.write(queuedEvent{l.newEvent(about.firm, about.sandbox, KindLost), encodeDetail(l.lost[about])}); err != nil {
			return err
		}
		delete(l.lost, about)
	}
	return nil
}
