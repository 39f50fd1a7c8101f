package scheduler

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"holdco/api"
	"holdco/internal/drivertable"
	"holdco/internal/wire"
)

// obstacle is the reason why a sandbox can't go on a host. A higher value means that the sandbox came nearer to fitting. When no host
// fits, the user is told about the highest obstacle.
type obstacle int

const (
	none obstacle = iota
	hostDown
	hostJoining
	wrongLabels
	noIsolation
	wrongImage
	wrongArch
	unenforced
	lacksProgram
	tooLarge
	olderRelease
	hostDraining
	hostFaulty
	driverFailing
	lowDisk
	full
)

// option is one way to run a sandbox: a host and one of its drivers.
type option struct {
	host       *hostLoad
	driver     *api.Driver
	obstacle   obstacle
	unenforced []string
	rank       [8]int
}

func isolationOf(p *api.Profile) string { return cmp.Or(p.GetIsolation(), "vm") }

// options yields an option for each of a host's drivers, or a single option if the host itself is the obstacle.
func options(host *hostLoad, w *request) iter.Seq[option] {
	return func(yield func(option) bool) {
		if obstacle := hostObstacle(host, w); obstacle != none {
			yield(option{host: host, obstacle: obstacle})
			return
		}
		for _, driver := range host.GetDrivers() {
			if !yield(evaluate(host, driver, w)) {
				return
			}
		}
	}
}

// hostObstacle returns the obstacle that applies to all of a host's drivers, or none.
func hostObstacle(host *hostLoad, w *request) obstacle {
	if host.GetState() == wire.Joining {
		return hostJoining
	}
	if host.GetState() != wire.Ready {
		return hostDown
	}
	for key, value := range w.GetInfo().GetProfile().GetHostLabels() {
		if got, ok := host.GetLabels()[key]; !ok || got != value {
			return wrongLabels
		}
	}
	if len(host.GetDrivers()) == 0 {
		return noIsolation
	}
	return none
}

func evaluate(host *hostLoad, driver *api.Driver, w *request) option {
	sandbox, profile := w.Sandbox, w.GetInfo().GetProfile()
	o := option{host: host, driver: driver, unenforced: notEnforced(driver, w.demands)}
	need, capacity := reserve(profile, driver.GetIsolation()), amountOf(host.GetCapacity())
	switch {
	case drivertable.Weaker(driver.GetIsolation(), isolationOf(profile)) && !driver.GetLenient():
		o.obstacle = noIsolation
	case !slices.Contains(driver.GetImages(), imageKind(sandbox)):
		o.obstacle = wrongImage
	case sandbox.GetImage() != nil && sandbox.GetImage().GetArch() != host.GetArch():
		o.obstacle = wrongArch
	case len(o.unenforced) > 0 && !driver.GetLenient():
		o.obstacle = unenforced
	case missingProgram(host.Host, sandbox) != "":
		o.obstacle = lacksProgram
	case need.exceeds(capacity) != "":
		o.obstacle = tooLarge
	case host.GetLevel() < sandbox.GetWiring().GetLevel():
		o.obstacle = olderRelease
	case host.GetDraining() && host.GetName() != sandbox.GetLastHost():
		o.obstacle = hostDraining
	case host.GetFault() != nil:
		o.obstacle = hostFaulty
	case driver.GetFailure() != "":
		o.obstacle = driverFailing
	case host.GetLowDisk():
		o.obstacle = lowDisk
	case need.plus(host.reserved).exceeds(capacity) != "":
		o.obstacle = full
	default: // The sandbox fits. The best rank goes to exactly the isolation asked for, then to a stronger one, then to a weaker one.
		o.rank = rankOf(&o, w, drivertable.Mismatch(driver.GetIsolation(), isolationOf(profile)))
	}
	return o
}

// missingProgram returns a program that a sandbox needs and a host is known to lack, or "".
func missingProgram(host *api.Host, sandbox *wire.Sandbox) string {
	for _, program := range sandbox.GetWiring().GetPrograms() {
		lacks := host.GetLacksBuiltin()
		if program != wire.Builtin {
			lacks = sandbox.GetImage() == nil && len(host.GetPrograms()) > 0 && !slices.Contains(host.GetPrograms(), program)
		}
		if lacks {
			return program
		}
	}
	return ""
}

func imageKind(sandbox *wire.Sandbox) string {
	if sandbox.GetImage() == nil {
		return wire.HostImage
	}
	return "built"
}

// notEnforced returns the entries of demands that a driver does not enforce. Each entry is a kind of limit or rule, such as "memory".
func notEnforced(driver *api.Driver, demands []string) (names []string) {
	for _, name := range demands {
		if !slices.Contains(driver.GetEnforces(), name) {
			names = append(names, name)
		}
	}
	return names
}

// demands lists the kinds of limit and rule that a sandbox has, such as "memory" or "exec". Its driver must enforce each of them.
func demands(sandbox *wire.Sandbox) []string {
	profile, wiring := sandbox.GetInfo().GetProfile(), sandbox.GetWiring()
	rules := slices.Concat(profile.GetRules(), wiring.GetFinalRules(), wiring.GetRules(), wiring.GetRoleRules())
	var names []string
	need := func(name string, asked bool) {
		if asked {
			names = append(names, name)
		}
	}
	need("cpus", profile.GetCpus() > 0)
	need("memory", profile.GetMemory() > 0)
	need("disk", profile.GetDisk() > 0)
	need("pids", profile.GetPids() > 0)
	need("root", slices.Contains(profile.GetPermit(), "root"))
	need("containers", slices.Contains(profile.GetPermit(), "containers"))
	need("capabilities", len(profile.GetCapabilities()) > 0)
	need("exec", slices.ContainsFunc(rules, func(r *api.Rule) bool { return r.GetExec() != "" }))
	need("fs", slices.ContainsFunc(rules, func(r *api.Rule) bool { return r.GetFs() != "" }))
	return names
}

// amount is a quantity of resources. It counts CPUs in thousandths, so that sums are exact.
type amount struct{ milliCPUs, memory, disk int64 }

func amountOf(r *api.Resources) amount {
	return amount{int64(math.Round(r.GetCpus() * 1000)), r.GetMemory(), r.GetDisk()}
}

func (a amount) resources() *api.Resources {
	return &api.Resources{Cpus: float64(a.milliCPUs) / 1000, Memory: a.memory, Disk: a.disk}
}

func (a amount) times(n int64) amount { return amount{a.milliCPUs * n, a.memory * n, a.disk * n} }

func (a amount) plus(b amount) amount {
	return amount{a.milliCPUs + b.milliCPUs, a.memory + b.memory, a.disk + b.disk}
}

// exceeds returns the name of the first resource of which a has more than b, or "".
func (a amount) exceeds(b amount) string {
	switch {
	case a.memory > b.memory:
		return "memory"
	case a.milliCPUs > b.milliCPUs:
		return "cpus"
	case a.disk > b.disk:
		return "disk"
	}
	return ""
}

// These are the default reservations, for a sandbox whose profile has no `reserve`. A VM reserves its profile's limits on memory and disk
// instead, where those are set. No CPU is reserved, since CPU is shared. Only a VM keeps its files on the host's disk, so other sandboxes
// reserve little disk.
const (
	smallMemory = 32 << 20
	smallDisk   = 64 << 20
	vmMemory    = 512 << 20
	vmDisk      = 4 << 30
)

func reserve(p *api.Profile, isolation string) amount {
	asked := amountOf(p.GetReserve())
	memory, disk := int64(smallMemory), int64(smallDisk)
	if isolation == "vm" {
		memory, disk = cmp.Or(p.GetMemory(), vmMemory), cmp.Or(p.GetDisk(), vmDisk)
	}
	return amount{asked.milliCPUs, cmp.Or(asked.memory, memory), cmp.Or(asked.disk, disk)}
}
