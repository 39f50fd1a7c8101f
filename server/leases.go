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
	// The leader checks the hosts' leases every second. A gap of more than maxCheckGap means that the leader itself was stalled.
	maxCheckGap = 4 * time.Second
)

// leases holds what one leader knows about the hosts' leases. Leases are not stored in Raft, so a new leader must assume the worst:
// that the previous leader gave every host a full lease just before the election.
type leases struct {
	length  time.Duration
	initial lease

	mu      sync.Mutex
	hosts   map[string]lease
	changed chan struct{}
	// restartedAt is when restartTimers was last called.
	restartedAt time.Time
}

type lease struct {
	granted time.Time
	// applied and digest identify the assignments that the host says it has applied: by their Raft index, and by their hash.
	applied uint64
	digest  []byte
	// mustApply is the Raft index when the lease was last granted. A host that has not applied that index can't extend the lease.
	mustApply uint64
	// minIndex keeps a host from getting a lease under outdated rules: a renewal that read the state before this Raft index is refused.
	// waitTime raises it when it stops waiting for a host to apply a change, because the host's lease has ended.
	minIndex uint64
}

func newLeases(length time.Duration, now time.Time, index uint64) *leases {
	return &leases{length: length, initial: lease{granted: now, mustApply: index}, hosts: map[string]lease{}, changed: make(chan struct{})}
}

// downAfter is how long after its last lease a host is marked down. The extra third allows for a host whose clock runs slow.
func (l *leases) downAfter() time.Duration { return l.length * 4 / 3 }

// blockIfExpired reports whether a host has had no lease for downAfter, and if so refuses the host any lease until unblock. The
// check and the block must be one step. Otherwise a renewal between them would let a sandbox act while it is being replaced.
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

// unblock undoes blockIfExpired. The host can get a lease again, but only for the assignments at the given Raft index or later.
func (l *leases) unblock(host string, index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	held.minIndex = index
	l.hosts[host] = held
}

// restartTimers keeps any host from being marked down for the next downAfter. A leader calls it after a stall of its own, in which the
// hosts could not renew their leases.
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

// renew reports whether a host gets a lease, and records it. The host gets one if it has applied its current assignments. A host whose
// lease is still running may lag a little: it needs only the assignments that were current at its last renewal. Otherwise a busy host,
// whose assignments change during each request, would lose its lease.
func (l *leases) renew(host string, r *wire.RenewRequest, current *wire.Assignments, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	held.applied, held.digest = r.GetApplied(), r.GetDigest()
	if held.applied > current.GetIndex() { // The host is ahead of the servers, which were restored from an older copy.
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

// waitTime returns how long a host could still act without the assignments in want, which is the time left on its lease. The channel
// is closed when any lease changes. The time is zero if the host has applied want, or if its lease has ended. In the second case,
// waitTime also makes sure that the host gets no new lease until it has applied want.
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
	// A renewal may be under way that read the state before want was committed. Raising these two indexes makes that renewal fail.
	held.minIndex = max(held.minIndex, want.GetIndex())
	held.mustApply = max(held.mustApply, want.GetIndex())
	l.hosts[host] = held
	return 0, nil
}

// enforces reports whether the host has these assignments, or later ones, in force.
func (held lease) enforces(a *wire.Assignments) bool {
	return bytes.Equal(held.digest, a.GetDigest()) || held.applied >= a.GetIndex()
}
