package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// This file is for events that the file can't take yet. The agent stops its sandboxes when it hears of Trouble, so
// these are only the ones that were under way.

const (
	// maxWaiting bounds the memory of those. Events beyond it are counted and dropped.
	maxWaiting = 64 << 20
	// waitingOverhead is what one takes besides its detail.
	waitingOverhead = 256
)

// entry is an event that has its time, and no place in the chain yet.
type entry struct {
	event  *api.Event
	detail []byte
}

// subject is whose events were dropped.
type subject struct{ firm, sandbox string }

// Trouble first writes what it can of the events that wait. It then says why no more work should be done, or returns "".
func (l *Log) Trouble() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch err := l.writeWaiting(); {
	case err != nil:
		return fmt.Sprintf("its record can't be written (%v); free some room, or check the disk", err)
	case l.size > l.backlogLimit:
		return fmt.Sprintf("%d MiB of its record have yet to reach the servers; check that they run and have disk space", l.backlogLimit>>20)
	}
	return ""
}

// enqueue drops an event while earlier drops are unreported, so that the report stands where the gap is.
func (l *Log) enqueue(e entry) {
	if size := len(e.detail) + waitingOverhead; len(l.dropped) == 0 && l.waitingSize+size <= maxWaiting {
		l.waiting, l.waitingSize = append(l.waiting, e), l.waitingSize+size
		return
	}
	whose := subject{e.event.GetFirm(), e.event.GetSandbox()}
	if l.dropped[whose] == nil {
		l.dropped[whose] = map[string]int{}
	}
	l.dropped[whose][e.event.GetKind()]++
}

// writeWaiting writes the events that wait, and then what each sandbox has lost, by kind.
func (l *Log) writeWaiting() error {
	for len(l.waiting) > 0 {
		if err := l.write(l.waiting[0]); err != nil {
			return err
		}
		l.waitingSize -= len(l.waiting[0].detail) + waitingOverhead
		l.waiting[0] = entry{}
		l.waiting = l.waiting[1:]
	}
	if len(l.dropped) == 0 {
		return nil
	}
	for _, whose := range slices.SortedFunc(maps.Keys(l.dropped), func(a, b subject) int { return cmp.Compare(a.sandbox, b.sandbox) }) {
		all := 0
		for _, count := range l.dropped[whose] {
			all += count
		}
		if err := l.write(l.stamp(whose.firm, whose.sandbox, wire.RecordDropped, encodeDetail(map[string]any{"events": all, "kinds": l.dropped[whose]}))); err != nil {
			return err
		}
		delete(l.dropped, whose)
	}
	return nil
}
