// Package scheduler decides which host each sandbox goes to, and runs on the leading server. It takes hosts and waiting sandboxes,
// and returns a plan. It does no I/O, reads no clock, and never commits or starts anything.
package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"holdco/api"
	"holdco/internal/drivertable"
	"holdco/internal/wire"
)

// Decision places one waiting sandbox, or says why it has to wait.
type Decision struct {
	Sandbox *wire.Sandbox
	// Host is empty if no host fits. Reason then gives the cause and the fix.
	Host   string
	Reason string
	Driver *api.Driver
	// Unenforced lists the limits that the driver will ignore. Only a driver marked Lenient is given limits that it can't enforce.
	Unenforced []string
}

// SetLoads sets Reserved and Sandboxes in each of hosts from the sandboxes placed on it.
func SetLoads(hosts []*api.Host, sandboxes []*wire.Sandbox) {
	for _, l := range fleetOf(hosts, sandboxes).loads {
		l.Reserved = l.reserved.resources()
		l.Sandboxes = int32(l.count)
	}
}

// Unenforced lists the limits and kinds of rule that a sandbox has and a driver would ignore.
func Unenforced(driver *api.Driver, sandbox *wire.Sandbox) []string {
	return notEnforced(driver, demands(sandbox))
}

// Plan finds hosts for the waiting sandboxes, oldest first. It returns up to limit decisions, each a placement or a changed reason to
// wait. A sandbox that fits nowhere does not hold up the later ones. The fleet assumes that each placement takes effect, so if the
// caller does not commit one, it must undo it with SetSandbox.
func (f *Fleet) Plan(limit int) (plan []Decision) {
	if f.settled {
		return nil
	}
	for _, w := range slices.SortedFunc(maps.Values(f.waiting), func(a, b *request) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.arrival, b.arrival))
	}) {
		if len(plan) == limit {
			return plan
		}
		switch d, info := f.place(w), w.GetInfo(); {
		case d.Host != "":
			delete(f.waiting, info.GetName())
			f.placed[info.GetName()] = reservationOf(info, d.Host, d.Driver.GetIsolation())
			plan = append(plan, d)
		case d.Reason != info.GetReason():
			plan = append(plan, d)
		}
	}
	f.settled = true
	return plan
}

// place chooses a sandbox's host, and adds the sandbox to that host's load.
func (f *Fleet) place(w *request) Decision {
	best := f.rank(w).first()
	if best == nil || best.obstacle != none {
		return Decision{Sandbox: w.Sandbox, Reason: explain(best, w.Sandbox)}
	}
	d := Decision{Sandbox: w.Sandbox, Host: best.host.GetName(), Driver: best.driver, Unenforced: best.unenforced}
	f.addLoad(reservationOf(w.GetInfo(), d.Host, d.Driver.GetIsolation()), 1)
	return d
}

// better reports whether option a is preferred to b. An option that fits beats one that doesn't. If neither fits, the one that
// came nearer to fitting wins. If both fit, rankOf decides, then the host's name, and last drivertable.Preference.
func better(a, b *option) bool {
	switch {
	case a.obstacle != b.obstacle:
		return a.obstacle == none || b.obstacle != none && a.obstacle > b.obstacle
	case a.rank != b.rank:
		return slices.Compare(a.rank[:], b.rank[:]) < 0
	case a.host != b.host:
		return a.host.GetName() < b.host.GetName()
	}
	return a.obstacle == none && drivertable.Preference(a.driver.GetName()) < drivertable.Preference(b.driver.GetName())
}

// rankOf returns the criteria for an option that fits, most important first. Lower is better.
//
// It prefers a host that is not being drained, then one where the sandbox has not failed to start. Next it prefers the isolation
// that the profile asked for, fewer unenforced limits, and a driver that is not emulated. Then it spreads a firm evenly, so that a
// lost host takes few of its workers. Next comes a host that has the image, and last the emptiest host. With `placement: pack`, it
// keeps the firm together and prefers the fullest host.
func rankOf(o *option, w *request, mismatch int) [8]int {
	sign := 1
	if w.GetInfo().GetProfile().GetPlacement() == "pack" {
		sign = -1
	}
	failedHere := slices.Contains(w.GetFailedOn(), o.host.GetName())
	lacksImage := !slices.Contains(o.host.GetCached(), w.GetImage().GetRoot().GetDigest())
	return [...]int{oneIf(o.host.GetDraining()), oneIf(failedHere), mismatch, len(o.unenforced), oneIf(o.driver.GetEmulated()),
		sign * o.host.firms[w.GetInfo().GetFirm()], oneIf(lacksImage), sign * o.host.count}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
