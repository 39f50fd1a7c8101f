package server

import (
	"bytes"
	"math"
	"sync"
	"time"

	"holdco/internal/wire"
)

const (
	defaultLeaseLength = 15 * time.Second
	// maxCheckGap is a gap between two of the leader's checks of the hosts, due each second, that shows it to have been away.
	maxCheckGap = 4 * time.Second
)

// leases is what one leader knows of the hosts' leases. It starts by assuming that the last leader
// gave every host a lease just before the election.
type leases struct {
	length  time.Duration
	initial lease

	mu      sync.Mutex
	hosts   map[string]lease
	changed chan struct{}
	// restartedAt is when the leader was last found to have been away.
	restartedAt time.Time
}

type lease struct {
	granted time.Time
	// applied and digest are those of the assignments in force on the host.
	applied uint64
	digest  []byte
	// mustApply is the state's index at the last grant.
	mustApply uint64
	// minIndex is the index of a change that was reported as in force because the lease had ended.
	minIndex uint64
}

func newLeases(length time.Duration, now time.Time, index uint64) *leases {
	return &leases{length: length, initial: lease{granted: now, mustApply: index}, hosts: map[string]lease{}, changed: make(chan struct{})}
}

// downAfter is how long after its last lease a host is marked down. The extra third allows for a host whose clock runs slow.
func (l *leases) downAfter() time.Duration { return l.length * 4 / 3 }

// blockIfExpired reports whether a host has had no lease for downAfter, and if so gives it none until unbar. Were
// those two steps, a renewal between them would let a sandbox act while it is being replaced.
func (l *leases) blockIfExpired(host string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	if now.Sub(held.granted) < l.downAfter() || now.Sub(l.restartedAt) < l.downAfter() {
		return false
	}
	held.minIndex = math.MaxUint64
	l.hosts[host] = held
	return true
}

// unblock lets a host have a lease again, once it has applied the state as of index.
func (l *leases) unblock(host string, index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	held.minIndex = index
	l.hosts[host] = held
}

// restartTimers gives every host downAfter from now, for a leader that could not be asked for a while.
func (l *leases) restartTimers(now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restartedAt = now
}

func (l *leases) of(host string) lease {
	if held, ok := l.hosts[host]; ok {
		return held
	}
	return l.initial
}

// renew grants a lease to a host that has applied the current assignments. It also extends one that
// is running if the host has applied all that were current at its last grant; otherwise a busy host,
// whose assignments change again while it asks, would starve.
func (l *leases) renew(host string, r *wire.RenewRequest, current *wire.Assignments, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	held.applied, held.digest = r.GetApplied(), r.GetDigest()
	if held.applied > current.GetIndex() { // from a future that was lost when the servers' folders were put back
		held.applied = 0
	}
	keepingUp := now.Sub(held.granted) < l.length && len(held.digest) > 0 && held.applied >= held.mustApply
	grant := (held.enforces(current) || keepingUp) && current.GetIndex() >= held.minIndex
	if grant {
		held.granted, held.mustApply = now, current.GetIndex()
	}
	l.hosts[host] = held
	close(l.changed)
	l.changed = make(chan struct{})
	return grant
}

// waitTime returns zero if a host enforces want or can let nothing through until it does. Otherwise it
// returns what is left of the lease, and a channel that is closed when any lease changes.
func (l *leases) waitTime(host string, want *wire.Assignments, now time.Time) (time.Duration, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	left := l.length - now.Sub(held.granted)
	if held.enforces(want) {
		return 0, nil
	} else if left > 0 {
		return left, l.changed
	}
	// A renewal may be under way that read the state before want was committed.
	held.minIndex = max(held.minIndex, want.GetIndex())
	held.mustApply = max(held.mustApply, want.GetIndex())
	l.hosts[host] = held
	return 0, nil
}

// enforces reports whether the host has these assignments, or later ones, in force.
func (held lease) enforces(a *wire.Assignments) bool {
	return bytes.Equal(held.digest, a.GetDigest()) || held.applied >= a.GetIndex()
}
