// Package scheduler decides where sandboxes go: a view of hosts and waiting sandboxes in, a plan
// out. It is pure, and never commits or starts anything.
package scheduler

import (
	"cmp"
	"slices"

	"holdco/api"
	"holdco/internal/wire"
)

// Decision places one waiting sandbox, or says why it has to wait.
type Decision struct {
	Sandbox *wire.Sandbox
	// Host is empty if no host fits; Reason then gives the cause and the fix.
	Host   string
	Reason string
	Driver *api.Driver
	// Unenforced lists the limits that a lenient host goes ahead without.
	Unenforced []string
}

// load is a host with what is placed on it.
type load struct {
	*api.Host
	reserved amount
	count    int
	firms    map[string]int
}

func (l *load) add(s *api.Sandbox, isolation string) {
	l.reserved = l.reserved.plus(reserve(s.GetProfile(), isolation))
	l.count++
	if s.GetFirm() != "" {
		l.firms[s.GetFirm()]++
	}
}

func loads(hosts []*api.Host, sandboxes []*wire.Sandbox) []*load {
	all := make([]*load, len(hosts))
	byName := make(map[string]*load, len(hosts))
	for i, host := range hosts {
		all[i] = &load{Host: host, firms: map[string]int{}}
		byName[host.GetName()] = all[i]
	}
	for _, sandbox := range sandboxes {
		info := sandbox.GetInfo()
		if host := byName[info.GetHost()]; host != nil && info.GetState() != wire.Failed {
			host.add(info, info.GetIsolation())
		}
	}
	return all
}

// Tally sets Reserved and Sandboxes in each of hosts from the sandboxes placed on it.
func Tally(hosts []*api.Host, sandboxes []*wire.Sandbox) {
	for _, l := range loads(hosts, sandboxes) {
		l.Reserved = l.reserved.resources()
		l.Sandboxes = int32(l.count)
	}
}

// Unenforced lists the limits and kinds of rule that a sandbox has and a driver would ignore.
func Unenforced(driver *api.Driver, sandbox *wire.Sandbox) []string { return missing(driver, sandbox) }

// Plan decides on every waiting sandbox among sandboxes, oldest first. One that fits nowhere does
// not hold up those behind it.
func Plan(hosts []*api.Host, sandboxes []*wire.Sandbox) []Decision {
	var waiting []*wire.Sandbox
	for _, sandbox := range sandboxes {
		if sandbox.GetInfo().GetState() == wire.Waiting {
			waiting = append(waiting, sandbox)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	slices.SortStableFunc(waiting, func(a, b *wire.Sandbox) int {
		return a.GetInfo().GetCreatedAt().AsTime().Compare(b.GetInfo().GetCreatedAt().AsTime())
	})
	fleet := loads(hosts, sandboxes)
	plan := make([]Decision, len(waiting))
	for i, sandbox := range waiting {
		plan[i] = place(fleet, sandbox)
	}
	return plan
}

func place(fleet []*load, sandbox *wire.Sandbox) Decision {
	var best, nearest *option
	for _, host := range fleet {
		for _, o := range options(host, sandbox) {
			switch {
			case o.obstacle == none && (best == nil || better(&o, best, sandbox)):
				best = &o
			case o.obstacle != none && (nearest == nil || o.obstacle > nearest.obstacle):
				nearest = &o
			}
		}
	}
	if best == nil {
		return Decision{Sandbox: sandbox, Reason: explain(nearest, sandbox)}
	}
	best.host.add(sandbox.GetInfo(), best.driver.GetIsolation())
	return Decision{Sandbox: sandbox, Host: best.host.GetName(), Driver: best.driver, Unenforced: best.unenforced}
}

// better prefers what the profile asked for. To spread, it then evens out the firm, so that a lost host
// takes few of its workers; to pack, it keeps the firm together. Next comes a host that has the image,
// and last the emptiest host, or to pack, the fullest.
func better(a, b *option, sandbox *wire.Sandbox) bool {
	firm, sign := sandbox.GetInfo().GetFirm(), 1
	if sandbox.GetInfo().GetProfile().GetPlacement() == "pack" {
		sign = -1
	}
	lacksImage := func(o *option) int {
		if slices.Contains(o.host.GetCached(), sandbox.GetImage().GetRoot().GetDigest()) {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(a.mismatch, b.mismatch),
		cmp.Compare(len(a.unenforced), len(b.unenforced)),
		cmp.Compare(count(a.driver.GetEmulated()), count(b.driver.GetEmulated())),
		sign*cmp.Compare(a.host.firms[firm], b.host.firms[firm]),
		cmp.Compare(lacksImage(a), lacksImage(b)),
		sign*cmp.Compare(a.host.count, b.host.count),
		cmp.Compare(a.host.GetName(), b.host.GetName()),
		cmp.Compare(count(a.driver.GetName() == "qemu"), count(b.driver.GetName() == "qemu")),
	) < 0
}

func count(fault bool) int {
	if fault {
		return 1
	}
	return 0
}
