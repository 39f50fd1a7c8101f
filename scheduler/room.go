package scheduler

import (
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// Room is what a fleet has left, for asking whether sandboxes that don't exist yet would fit.
type Room struct{ fleet []*load }

// NewRoom counts sandboxes where they are, and those that wait where they would go.
func NewRoom(hosts []*api.Host, sandboxes []*wire.Sandbox) *Room {
	r := &Room{loads(hosts, sandboxes)}
	for _, sandbox := range sandboxes {
		if sandbox.GetInfo().GetState() == wire.Waiting {
			r.Hold(sandbox)
		}
	}
	return r
}

// Empty returns the room of the same hosts with no sandbox on them.
func (r *Room) Empty() *Room {
	hosts := make([]*api.Host, len(r.fleet))
	for i, host := range r.fleet {
		hosts[i] = host.Host
	}
	return NewRoom(hosts, nil)
}

// Hosts counts those that take sandboxes.
func (r *Room) Hosts() (ready int) {
	for _, host := range r.fleet {
		if host.GetState() == wire.Ready {
			ready++
		}
	}
	return ready
}

// Reserves is what placement counts for sandboxes of these profiles.
func Reserves(profiles []*api.Profile) *api.Resources {
	var all amount
	for _, p := range profiles {
		all = all.plus(reserve(p, p.GetIsolation()))
	}
	return all.resources()
}

// Hold sets room aside for a sandbox, if there is any.
func (r *Room) Hold(sandbox *wire.Sandbox) { place(r.fleet, sandbox) }

// Take sets room aside for all of group, or else for none. Then it says how many would have fitted,
// and why the next would not.
func (r *Room) Take(group []*wire.Sandbox) (fitted int, reason string) {
	trial := make([]*load, len(r.fleet))
	for i, host := range r.fleet {
		trial[i] = &load{Host: host.Host, reserved: host.reserved, count: host.count, firms: maps.Clone(host.firms)}
	}
	for i, sandbox := range group {
		if decision := place(trial, sandbox); decision.Host == "" {
			return i, decision.Reason
		}
	}
	r.fleet = trial
	return len(group), ""
}

// Unfit says why no host has a driver for a sandbox. It returns "" where waiting may help: for room, or for a host
// that is down, joining, probing or of the right labels.
func (r *Room) Unfit(sandbox *wire.Sandbox) string {
	for _, host := range r.fleet {
		for _, o := range options(host, sandbox) {
			if o.obstacle < wrongLabels || o.obstacle > unenforced || host.GetProbing() && sandbox.GetImage() != nil {
				return ""
			}
		}
	}
	if !slices.ContainsFunc(r.fleet, func(host *load) bool { return options(host, sandbox)[0].obstacle != wrongLabels }) {
		return ""
	}
	_, reason := r.Take([]*wire.Sandbox{sandbox})
	return reason
}
