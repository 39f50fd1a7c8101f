package scheduler

import (
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// Room is what a fleet has left, for asking whether sandboxes that don't exist yet would fit.
type Room struct{ fleet *Fleet }

// NewRoom counts sandboxes where they are, and those that wait where they would go.
func NewRoom(hosts []*api.Host, sandboxes []*wire.Sandbox) *Room {
	r := &Room{fleetOf(hosts, sandboxes)}
	for _, sandbox := range sandboxes {
		if sandbox.GetInfo().GetState() == wire.Waiting {
			r.Hold(sandbox)
		}
	}
	return r
}

// Empty returns the room of the same hosts with no sandbox on them.
func (r *Room) Empty() *Room {
	hosts := make([]*api.Host, len(r.fleet.loads))
	for i, host := range r.fleet.loads {
		hosts[i] = host.Host
	}
	return NewRoom(hosts, nil)
}

// Hosts counts those that take sandboxes.
func (r *Room) Hosts() (ready int) {
	for _, host := range r.fleet.loads {
		broken := slices.ContainsFunc(host.GetDrivers(), func(d *api.Driver) bool { return d.GetFailure() != "" })
		if host.GetState() == wire.Ready && !host.GetDraining() && !host.GetLowDisk() && host.GetFault() == nil && !broken {
			ready++
		}
	}
	return ready
}

// Reserves is what placement counts for sandboxes of these profiles.
func Reserves(profiles []*api.Profile) *api.Resources {
	var all amount
	for _, p := range profiles {
		all = all.plus(reserve(p, isolationOf(p)))
	}
	return all.resources()
}

// Hold sets room aside for a sandbox, if there is any.
func (r *Room) Hold(sandbox *wire.Sandbox) { r.fleet.place(newRequest(sandbox)) }

// Take sets room aside for all of group, or else for none. Then it says how many would have fitted,
// and why the next would not.
func (r *Room) Take(group []*wire.Sandbox) (fitted int, reason string) {
	var taken []reservation
	for i, sandbox := range group {
		d := r.fleet.place(newRequest(sandbox))
		if d.Host == "" {
			for _, c := range taken {
				r.fleet.addLoad(c, -1)
			}
			return i, d.Reason
		}
		taken = append(taken, reservationOf(sandbox.GetInfo(), d.Host, d.Driver.GetIsolation()))
	}
	return len(group), ""
}

// WhyUnfit says why no host has a driver for a sandbox. It returns "" where waiting may help: for room, or for a host
// that is down, joining, probing or of the right labels.
func (r *Room) WhyUnfit(sandbox *wire.Sandbox) string {
	w := newRequest(sandbox)
	for _, host := range r.fleet.loads {
		// Any driver may wait for room on the disk, but only one for VMs waits for an image.
		mayGainDriver := host.GetProbing() && (sandbox.GetImage() != nil || host.GetHolding() != "")
		for o := range options(host, w) {
			if o.obstacle < wrongLabels || o.obstacle > unenforced || mayGainDriver {
				return ""
			}
		}
	}
	if !slices.ContainsFunc(r.fleet.loads, func(host *hostLoad) bool { return hostObstacle(host, w) != wrongLabels }) {
		return ""
	}
	_, reason := r.Take([]*wire.Sandbox{sandbox})
	return reason
}
