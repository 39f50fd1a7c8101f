package server

import (
	"bytes"
	"sync"
	"time"

	"holdco/internal/wire"
)

const (
	leaseTerm = 15 * time.Second
	// downAfter leaves room for a host's clock to run slow after its lease has ended.
	downAfter = 20 * time.Second
)

// leases is what one leader knows of the hosts' leases. It starts by assuming that the last leader
// gave every host a lease just before the election.
type leases struct {
	start lease

	mu      sync.Mutex
	hosts   map[string]lease
	changed chan struct{}
}

type lease struct {
	granted time.Time
	// applied and digest are those of the assignments in force on the host.
	applied uint64
	digest  []byte
	// owed is the state's index at the last grant.
	owed uint64
}

func newLeases(now time.Time, index uint64) *leases {
	return &leases{start: lease{granted: now, owed: index}, hosts: map[string]lease{}, changed: make(chan struct{})}
}

// get returns a host's lease, and a channel that is closed when any lease changes.
func (l *leases) get(host string) (lease, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.of(host), l.changed
}

func (l *leases) of(host string) lease {
	if held, ok := l.hosts[host]; ok {
		return held
	}
	return l.start
}

// renew grants a lease to a host that has applied the current assignments, or at least all that were
// current at its last grant. Demanding the current ones alone would starve a busy host, whose
// assignments change again while it asks.
func (l *leases) renew(host string, r *wire.RenewRequest, current *wire.Assignments, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.of(host)
	held.applied, held.digest = r.GetApplied(), r.GetDigest()
	grant := bytes.Equal(held.digest, current.GetDigest()) || len(held.digest) > 0 && held.applied >= held.owed
	if grant {
		held.granted, held.owed = now, current.GetIndex()
	}
	l.hosts[host] = held
	close(l.changed)
	l.changed = make(chan struct{})
	return grant
}

// enforces reports whether the host has these assignments, or later ones, in force.
func (held lease) enforces(a *wire.Assignments) bool {
	return bytes.Equal(held.digest, a.GetDigest()) || held.applied >= a.GetIndex()
}
