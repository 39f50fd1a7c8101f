package scheduler

import (
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// Room is a fleet's free capacity. It answers whether sandboxes that don't exist yet would fit.
type Room struct{ fleet *Fleet }

// NewRoom counts each placed sandbox on its host, and each waiting sandbox on the host that it would get.
func NewRoom(hosts []*api.Host, sandboxes []*wire.Sandbox) *Room {
	r := &Room{fleetOf(hosts, sandboxes)}
	for _, sandbox := range sandboxes {
		if sandbox.GetInfo().GetState() == wire.Waiting {
			r.Hold(sandbox)
		}
	}
	return r
}

// Hosts returns the number of hosts that can take sandboxes.
func (r *Room) Hosts() (ready int) {
	for _, host := range r.fleet.loads {
		broken := slices.ContainsFunc(host.GetDrivers(), func(d *api.Driver) bool { return d.GetFailure() != "" })
		if host.GetState() == wire.Ready && !host.GetDraining() && !host.GetLowDisk() && host.GetFault() == nil && !broken {
			ready++
		}
	}
	return ready
}

// Reserves returns the total resources that sandboxes with these profiles would reserve.
func Reserves(profiles []*api.Profile) *api.Resources {
	var all amount
	for _, p := range profiles {
		all = all.plus(reserve(p, isolationOf(p)))
	}
	return all.resources()
}

// Hold reserves room for a sandbox, if there is room.
func (r *Room) Hold(sandbox *wire.Sandbox) { r.fleet.place(newRequest(sandbox)) }

// Take reserves room for all sandboxes of group, or for none of them. If they don't all fit, it returns how many would have, and
// why the next would not.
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

// WhyUnfit returns the reason why no host has a driver that can run a sandbox. It returns "" if some host has such a driver, even a host
// that is too small or lacks a program. It also returns "" if waiting may help: no host has the right labels yet, or a host is down,
// joining or still probing its drivers.
func (r *Room) WhyUnfit(sandbox *wire.Sandbox) string {
	w := newRequest(sandbox)
	for _, host := range r.fleet.loads {
		// A host that is still testing its drivers may yet offer a suitable one. Its tests may be waiting for disk space (Holding), which
		// could delay any driver. Or they may be waiting for an image to test VMs with, which matters only if the sandbox has an image.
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
