//go:build full

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"holdco/api"
	"holdco/internal/wire"
)

// This file lists the chaos test's faults, and injects them.

// maxTries limits how often a fault is injected again because it had no visible effect. That happens when another fault hides it,
// or changes the leader that it was aimed at.
const maxTries = 5

// fault is one injected failure. begin starts it, and returns the function that ends it and reports whether it took effect.
type fault struct {
	name  string
	lasts time.Duration
	begin func() (end func() bool)
}

func seconds(r *rand.Rand, least, most int) time.Duration {
	return time.Duration(least*1000+r.IntN((most-least)*1000)) * time.Millisecond
}

func (f *fleet) serverFaults(r *rand.Rand) []fault {
	leaderPause, quorumPause := seconds(r, 3, 7), seconds(r, 9, 18)
	return []fault{
		{"kill the leader", seconds(r, 1, 4), func() func() bool {
			i := f.leader()
			before := f.elections() - strings.Count(f.servers[i].log(), "leading the cluster")
			f.servers[i].signal(syscall.SIGKILL)
			return func() bool {
				f.servers[i] = f.servers[i].node(f.servers[i].dir, "server", "run")
				f.leader()
				return f.elections() > before
			}
		}},
		{"cut the leader off from all but the user", seconds(r, 3, 6), func() func() bool {
			leader, before := f.servers[f.leader()], f.elections()
			heal := f.cut(leader.machine, machinesOf(f.servers, f.agents)...)
			return func() bool { return heal() && f.elections() > before }
		}},
		{"pause the leader", leaderPause, func() func() bool {
			leader, before := f.servers[f.leader()], f.elections()
			await := leader.suspendFor(leaderPause)
			return func() bool { return await() && f.elections() > before }
		}},
		{"pause the leader and another server", quorumPause, func() func() bool {
			i := f.leader()
			until := time.Now().Add(quorumPause)
			first, second := f.servers[i].suspendFor(quorumPause), f.servers[(i+1)%3].suspendFor(quorumPause)
			from := time.Now()
			f.loseCluster(quorumPause)
			return func() bool {
				stopped := []bool{first(), second()}
				answered := slices.ContainsFunc(f.samples.since(from), func(s sample) bool { return s.answered.Before(until) })
				return !slices.Contains(stopped, false) && !answered
			}
		}},
		{"slow the leader's commits to 300 ms", seconds(r, 6, 9), f.slowCommits},
		{"fill the leader's disk", seconds(r, 3, 6), func() func() bool {
			leader := f.servers[f.leader()]
			earlier, free := leader.log(), f.disks[leader.dir].fill()
			return func() bool {
				free()
				return strings.Contains(leader.log()[len(earlier):], "the disk is nearly full, so writes are refused")
			}
		}},
	}
}

// hostShown reports whether the named host met a condition in any sample taken since from.
func (f *fleet) hostShown(from time.Time, name string, is func(*api.Host) bool) bool {
	return slices.ContainsFunc(f.samples.since(from), func(s sample) bool { return is(s.hosts[name]) })
}

func (f *fleet) hostFaults(r *rand.Rand) []fault {
	hosts, names := r.Perm(3), []string{"a0", "a1", "a2"}
	doomed, fenced, flaky := hosts[0], hosts[1], hosts[2]
	fence, pause := seconds(r, 24, 32), seconds(r, 7, 13)
	return []fault{
		{"kill " + names[doomed] + " with its disk", 0, func() func() bool {
			f.agents[doomed].powerOff()
			check(f.t, os.RemoveAll(f.agents[doomed].dir))
			f.loseHost(doomed, time.Hour)
			return func() bool { return true } // TestChaos checks this fault's effect at its end, by counting the hosts.
		}},
		// The partition lasts longer than a lease. The host can still reach the other hosts and the echo server.
		{"cut " + names[fenced] + " off from the servers", fence, func() func() bool {
			heal := f.cut(f.agents[fenced].machine, machinesOf(f.servers)...)
			back := f.loseHost(fenced, fence)
			return func() bool {
				log := f.agents[fenced].log()
				back()
				return heal() && strings.Count(log, "no lease, so every sandbox") > strings.Count(log, "has a lease again")
			}
		}},
		{"cut " + names[flaky] + " off from every node", seconds(r, 2, 7), func() func() bool {
			return f.cut(f.agents[flaky].machine, machinesOf(f.servers, f.agents)...)
		}},
		{"pause " + names[flaky], pause, func() func() bool {
			await := f.agents[flaky].suspendFor(pause)
			f.loseHost(flaky, pause)
			return await
		}},
		{"fill the disk of " + names[flaky], seconds(r, 7, 10), func() func() bool {
			from, free := time.Now(), f.disks[f.agents[flaky].dir].fill()
			return func() bool {
				free()
				return f.hostShown(from, names[flaky], func(host *api.Host) bool { return host.GetState() == wire.Holding })
			}
		}},
		// The drain will probably move sandboxes to the broken host. In case it doesn't, the test also creates a sandbox there.
		{"break the starts of " + names[flaky] + ", and drain another host", seconds(r, 8, 14), func() func() bool {
			from, mend := time.Now(), f.startBreakers[flaky]()
			undo := f.drain(f.samples.busiestHost(names[fenced], names[doomed]))
			go f.startOn(names[flaky], 3*time.Second)
			return func() bool {
				mend()
				undo()
				return f.hostShown(from, names[flaky], func(host *api.Host) bool {
					return slices.ContainsFunc(host.GetDrivers(), func(d *api.Driver) bool { return strings.Contains(d.GetFailure(), "holdco-guest") })
				})
			}
		}},
		{"drain the busiest host", seconds(r, 5, 10), func() func() bool {
			return f.drain(f.samples.busiestHost(names[flaky], names[fenced], names[doomed]))
		}},
	}
}

// lane is a sequence of faults that run one after another.
type lane struct {
	faults []fault
	// These times are for the first of the faults: when it is planned to begin, when it next begins or ends, and when its last
	// try began.
	planned, due, began time.Time
	// end is set while the first fault is in effect.
	end   func() bool
	tries int
}

// injectFaults injects all the faults, in a seeded order. Server faults run one at a time, so that each finds a leader. In parallel, a
// host fault begins every seven seconds, so the long host faults overlap others.
func (f *fleet) injectFaults(r *rand.Rand) {
	start := time.Now()
	shuffled := func(faults []fault) []fault {
		r.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		return faults
	}
	first := start.Add(time.Second)
	lanes := []*lane{{faults: shuffled(f.serverFaults(r)), planned: first, due: first}}
	for i, one := range shuffled(f.hostFaults(r)) {
		lanes = append(lanes, &lane{faults: []fault{one}, due: first.Add(time.Duration(i) * 7 * time.Second)})
	}
	for len(lanes) > 0 {
		next := slices.MinFunc(lanes, func(a, b *lane) int { return a.due.Compare(b.due) })
		time.Sleep(time.Until(next.due))
		f.advance(next, fmt.Sprintf("%4.1f s", time.Since(start).Seconds()))
		lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.faults) == 0 })
	}
}

// advance begins or ends a lane's first fault.
func (f *fleet) advance(l *lane, when string) {
	current := l.faults[0]
	if l.end == nil {
		f.t.Logf("%s: %s, for %s", when, current.name, current.lasts)
		l.began = time.Now()
		l.end, l.tries = current.begin(), l.tries+1
		l.due = time.Now().Add(current.lasts)
		return
	}
	tookEffect := l.end()
	l.end, l.due = nil, time.Now().Add(time.Second)
	if !tookEffect && l.tries < maxTries {
		f.t.Logf("%s: this took no effect, and is done again: %s; the hosts were %v", when, current.name, f.samples.states(l.began))
		return
	}
	if !tookEffect {
		f.t.Errorf("in %d tries, this took no effect: %s", l.tries, current.name)
	}
	l.faults, l.tries, l.planned = l.faults[1:], 0, l.planned.Add(current.lasts+3*time.Second)
	if l.planned.After(l.due) {
		l.due = l.planned
	}
}
