package scheduler

import (
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// Fleet is hosts, what is placed on them and what waits. It is told of each change, so that a placement
// costs no pass over every host and sandbox.
type Fleet struct {
	// byName has each host that exists or that a sandbox is on, and loads those that exist.
	byName   map[string]*hostLoad
	loads    []*hostLoad
	placed   map[string]reservation
	waiting  map[string]*request
	arrivals int
	// rankings has the last used first.
	rankings []*ranking
	// settled is whether a plan would be empty.
	settled bool
}

// hostLoad is a host with what is placed on it.
type hostLoad struct {
	*api.Host     // nil if there is no such host
	index     int // in loads
	reserved  amount
	count     int
	firms     map[string]int
}

// reservation is what one sandbox adds to a load.
type reservation struct {
	host, firm string
	amount     amount
}

func reservationOf(s *api.Sandbox, host, isolation string) reservation {
	return reservation{host, s.GetFirm(), reserve(s.GetProfile(), isolation)}
}

// NewFleet returns one with no hosts.
func NewFleet() *Fleet {
	return &Fleet{byName: map[string]*hostLoad{}, placed: map[string]reservation{}, waiting: map[string]*request{}}
}

// fleetOf counts sandboxes where they are, and leaves out those that wait.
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

// placedReservation is zero for a sandbox that takes no room.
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

// loadChanged takes in a change to a load.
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
	if delete(f.waiting, name); sandbox.GetInfo().GetState() == wire.Waiting {
		w := newRequest(sandbox)
		f.arrivals++
		w.arrival, f.waiting[name], f.settled = f.arrivals, w, false
	}
	was, is := f.placed[name], placedReservation(sandbox)
	if was == is {
		return
	}
	if delete(f.placed, name); was.host != "" {
		f.addLoad(was, -1)
	}
	if f.settled = false; is.host != "" {
		f.placed[name] = is
		f.addLoad(is, 1)
	}
}

// Waiting names the sandboxes that have no place.
func (f *Fleet) Waiting() []string { return slices.Collect(maps.Keys(f.waiting)) }

// addLoad adds to a host's load, or with a sign of -1 takes from it.
func (f *Fleet) addLoad(c reservation, sign int) {
	l := f.loadOf(c.host)
	l.reserved, l.count = l.reserved.plus(c.amount.times(int64(sign))), l.count+sign
	if c.firm != "" {
		if l.firms[c.firm] += sign; l.firms[c.firm] == 0 {
			delete(l.firms, c.firm)
		}
	}
	f.loadChanged(c.host, l)
}
