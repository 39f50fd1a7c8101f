package scheduler

import (
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// Fleet holds the hosts, the sandboxes placed on them, and the sandboxes that wait. The caller tells it of each change, so that a
// placement does not need a pass over every host and sandbox.
type Fleet struct {
	// byName has every host that exists or that still has a sandbox on it. loads has only the hosts that exist.
	byName   map[string]*hostLoad
	loads    []*hostLoad
	placed   map[string]reservation
	waiting  map[string]*request
	arrivals int
	// rankings caches the best host for each kind of sandbox that was placed lately, with the most recently used first.
	rankings []*ranking
	// settled is whether nothing has changed since the last complete plan, so that a new plan would be empty.
	settled bool
}

// hostLoad is a host, with the totals of the sandboxes placed on it.
type hostLoad struct {
	*api.Host     // nil if the host has been removed
	index     int // the host's position in Fleet.loads
	reserved  amount
	count     int
	firms     map[string]int
}

// reservation is what one sandbox adds to its host's load.
type reservation struct {
	host, firm string
	amount     amount
}

func reservationOf(s *api.Sandbox, host, isolation string) reservation {
	return reservation{host, s.GetFirm(), reserve(s.GetProfile(), isolation)}
}

func NewFleet() *Fleet {
	return &Fleet{byName: map[string]*hostLoad{}, placed: map[string]reservation{}, waiting: map[string]*request{}}
}

// fleetOf returns a fleet with the placed sandboxes counted on their hosts. It leaves out the sandboxes that wait.
func fleetOf(hosts []*api.Host, sandboxes []*wire.Sandbox) *Fleet {
	f := NewFleet()
	for _, host := range hosts {
		f.SetHost(host.GetName(), host)
	}
	for _, sandbox := range sandboxes {
		if c := placedReservation(sandbox); c.host != "" {
			f.addLoad(c, 1)
		}
	}
	return f
}

// placedReservation returns a sandbox's reservation, which is zero if the sandbox has no host or has failed.
func placedReservation(sandbox *wire.Sandbox) reservation {
	if info := sandbox.GetInfo(); info.GetHost() != "" && info.GetState() != wire.Failed {
		return reservationOf(info, info.GetHost(), info.GetIsolation())
	}
	return reservation{}
}

func (f *Fleet) loadOf(name string) *hostLoad {
	if f.byName[name] == nil {
		f.byName[name] = &hostLoad{firms: map[string]int{}}
	}
	return f.byName[name]
}

// loadChanged updates the rankings after a host or its load has changed. It forgets a removed host once the host has no sandboxes.
func (f *Fleet) loadChanged(name string, l *hostLoad) {
	switch {
	case l.Host != nil:
		for _, r := range f.rankings {
			r.markStale(l.index)
		}
	case l.count == 0:
		delete(f.byName, name)
	}
}

// SetHost adds or changes a host, or removes it if host is nil.
func (f *Fleet) SetHost(name string, host *api.Host) {
	l := f.loadOf(name)
	switch {
	case l.Host == nil && host != nil:
		l.index, f.loads, f.rankings = len(f.loads), append(f.loads, l), nil
	case l.Host != nil && host == nil:
		last := f.loads[len(f.loads)-1]
		last.index, f.loads[l.index] = l.index, last
		f.loads, f.rankings = slices.Delete(f.loads, len(f.loads)-1, len(f.loads)), nil
	}
	l.Host, f.settled = host, false
	f.loadChanged(name, l)
}

// SetSandbox adds or changes a sandbox, or removes it if sandbox is nil.
func (f *Fleet) SetSandbox(name string, sandbox *wire.Sandbox) {
	delete(f.waiting, name)
	if sandbox.GetInfo().GetState() == wire.Waiting {
		w := newRequest(sandbox)
		f.arrivals++
		w.arrival, f.waiting[name], f.settled = f.arrivals, w, false
	}
	was, is := f.placed[name], placedReservation(sandbox)
	if was == is {
		return
	}
	delete(f.placed, name)
	if was.host != "" {
		f.addLoad(was, -1)
	}
	f.settled = false
	if is.host != "" {
		f.placed[name] = is
		f.addLoad(is, 1)
	}
}

// Waiting returns the names of the sandboxes that have no host.
func (f *Fleet) Waiting() []string { return slices.Collect(maps.Keys(f.waiting)) }

// addLoad adds a reservation to its host's load, or subtracts it if sign is -1.
func (f *Fleet) addLoad(c reservation, sign int) {
	l := f.loadOf(c.host)
	l.reserved, l.count = l.reserved.plus(c.amount.times(int64(sign))), l.count+sign
	if c.firm != "" {
		l.firms[c.firm] += sign
		if l.firms[c.firm] == 0 {
			delete(l.firms, c.firm)
		}
	}
	f.loadChanged(c.host, l)
}
