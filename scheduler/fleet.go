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
	byName   map[string]*load
	loads    []*load
	placed   map[string]charge
	waiting  map[string]*want
	arrivals int
	// rankings has the last used first.
	rankings []*ranking
	// settled is whether a plan would be empty.
	settled bool
}

// load is a host with what is placed on it.
type load struct {
	*api.Host     // nil if there is no such host
	at        int // in loads
	reserved  amount
	count     int
	firms     map[string]int
}

// charge is what one sandbox adds to a load.
type charge struct {
	host, firm string
	amount     amount
}

func chargeOf(s *api.Sandbox, host, isolation string) charge {
	return charge{host, s.GetFirm(), reserve(s.GetProfile(), isolation)}
}

// NewFleet returns one with no hosts.
func NewFleet() *Fleet {
	return &Fleet{byName: map[string]*load{}, placed: map[string]charge{}, waiting: map[string]*want{}}
}

// fleetOf counts sandboxes where they are, and leaves out those that wait.
func fleetOf(hosts []*api.Host, sandboxes []*wire.Sandbox) *Fleet {
	f := NewFleet()
	for _, host := range hosts {
		f.SetHost(host.GetName(), host)
	}
	for _, sandbox := range sandboxes {
		if c := placedCharge(sandbox); c.host != "" {
			f.charge(c, 1)
		}
	}
	return f
}

// placedCharge is zero for a sandbox that takes no room.
func placedCharge(sandbox *wire.Sandbox) charge {
	if info := sandbox.GetInfo(); info.GetHost() != "" && info.GetState() != wire.Failed {
		return chargeOf(info, info.GetHost(), info.GetIsolation())
	}
	return charge{}
}

func (f *Fleet) load(name string) *load {
	if f.byName[name] == nil {
		f.byName[name] = &load{firms: map[string]int{}}
	}
	return f.byName[name]
}

// changed takes in a change to a load.
func (f *Fleet) changed(name string, l *load) {
	switch {
	case l.Host != nil:
		for _, r := range f.rankings {
			r.outdate(l.at)
		}
	case l.count == 0:
		delete(f.byName, name)
	}
}

// SetHost adds or changes a host, or removes it if host is nil.
func (f *Fleet) SetHost(name string, host *api.Host) {
	l := f.load(name)
	switch {
	case l.Host == nil && host != nil:
		l.at, f.loads, f.rankings = len(f.loads), append(f.loads, l), nil
	case l.Host != nil && host == nil:
		last := f.loads[len(f.loads)-1]
		last.at, f.loads[l.at] = l.at, last
		f.loads, f.rankings = slices.Delete(f.loads, len(f.loads)-1, len(f.loads)), nil
	}
	l.Host, f.settled = host, false
	f.changed(name, l)
}

// SetSandbox adds or changes a sandbox, or removes it if sandbox is nil.
func (f *Fleet) SetSandbox(name string, sandbox *wire.Sandbox) {
	if delete(f.waiting, name); sandbox.GetInfo().GetState() == wire.Waiting {
		w := wantOf(sandbox)
		f.arrivals++
		w.arrival, f.waiting[name], f.settled = f.arrivals, w, false
	}
	was, is := f.placed[name], placedCharge(sandbox)
	if was == is {
		return
	}
	if delete(f.placed, name); was.host != "" {
		f.charge(was, -1)
	}
	if f.settled = false; is.host != "" {
		f.placed[name] = is
		f.charge(is, 1)
	}
}

// Waiting names the sandboxes that have no place.
func (f *Fleet) Waiting() []string { return slices.Collect(maps.Keys(f.waiting)) }

// charge adds to a host's load, or with a sign of -1 takes from it.
func (f *Fleet) charge(c charge, sign int) {
	l := f.load(c.host)
	l.reserved, l.count = l.reserved.plus(c.amount.times(int64(sign))), l.count+sign
	if c.firm != "" {
		if l.firms[c.firm] += sign; l.firms[c.firm] == 0 {
			delete(l.firms, c.firm)
		}
	}
	f.changed(c.host, l)
}
