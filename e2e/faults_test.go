//go:build full

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/internal/need"
)

// cut drops what passes between one machine and others, without a word to either side, until heal is called.
func (f *fleet) cut(one *machine, others ...*machine) (heal func()) {
	f.cuts++
	table := fmt.Sprint("cut", f.cuts)
	deaf := map[*machine][]string{}
	for _, other := range others {
		if other.address != one.address {
			deaf[one], deaf[other] = append(deaf[one], other.address), []string{one.address}
		}
	}
	for m, addresses := range deaf {
		m.run(fmt.Sprintf("table ip %s { chain in { type filter hook input priority 0; ip saddr { %s } drop; }; }", table, strings.Join(addresses, ", ")), "nft", "-f", "-").ok()
	}
	return func() {
		for m := range deaf {
			m.run("", "nft", "delete", "table", "ip", table).ok()
		}
	}
}

func machinesOf(groups ...[]*daemon) (machines []*machine) {
	for _, d := range slices.Concat(groups...) {
		machines = append(machines, d.machine)
	}
	return machines
}

// disk is a file system in memory, with a node's folder on it.
type disk struct {
	t     *testing.T
	mount string
}

// diskSize leaves placement room for every sandbox. Only what is written takes memory.
const diskSize = "size=64g"

func newDisk(t *testing.T) (d disk, dataDir string) {
	d = disk{t, t.TempDir()}
	check(t, syscall.Mount("tmpfs", d.mount, "tmpfs", 0, diskSize))
	dataDir = filepath.Join(d.mount, "data")
	t.Cleanup(func() {
		destroySandboxes(t, dataDir)
		check(t, syscall.Unmount(d.mount, syscall.MNT_DETACH))
	})
	return d, dataDir
}

// fill shrinks the disk to a little more than it holds, and then takes the rest.
func (d disk) fill() (free func()) {
	const spare = 8 << 20
	var stat syscall.Statfs_t
	check(d.t, syscall.Statfs(d.mount, &stat))
	check(d.t, syscall.Mount("", d.mount, "", syscall.MS_REMOUNT, fmt.Sprint("size=", int64(stat.Blocks-stat.Bfree)*stat.Bsize+spare)))
	filler := filepath.Join(d.mount, "filler")
	if err := os.WriteFile(filler, make([]byte, 8*spare), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
	return func() {
		check(d.t, syscall.Mount("", d.mount, "", syscall.MS_REMOUNT, diskSize))
		check(d.t, os.Remove(filler))
	}
}

// slowCommits makes each of a server's commits, which syncs its log twice, take 300 ms.
func (f *fleet) slowCommits(server *daemon) (mend func()) {
	tracer := local(f.t).spawnProgram(need.Tool(f.t, "strace"), "--follow-forks", "--attach", fmt.Sprint(server.cmd.Process.Pid),
		"--trace=fdatasync", "--signal=none", "--inject=fdatasync:delay_enter=150ms")
	tracer.await("attached")
	return func() {
		tracer.await("DELAYED")
		tracer.signal(syscall.SIGINT)
	}
}

// insist runs a command until it succeeds, since a fault may leave the cluster without a leader for longer than a command waits.
func (f *fleet) insist(args ...string) string {
	var r result
	eventually(f.t, "the cluster answers "+args[0], func() bool {
		r = f.user.holdco(args...)
		return !strings.Contains(r.stderr, "no leader")
	})
	return r.ok()
}

// fault does harm, and returns what undoes it.
type fault struct {
	name  string
	lasts time.Duration
	begin func() (end func())
}

// outage is a time in which, by the test's own knowledge, some firms could not work.
type outage struct {
	from, until time.Time
	// firms is nil for all of them.
	firms map[string]bool
}

// loseCluster notes that nothing can be committed from now on, for so long.
func (f *fleet) loseCluster(lasts time.Duration) {
	f.outages = append(f.outages, outage{from: time.Now(), until: time.Now().Add(lasts)})
}

// loseHost notes that a host has just stopped answering. Its firms can't work until it is back, or their sandboxes are replaced.
// If it is back sooner than planned, call back.
func (f *fleet) loseHost(host int, lasts time.Duration) (back func()) {
	const replacedAfter = 17 * time.Second // at the earliest
	lost := outage{from: time.Now(), until: time.Now().Add(min(lasts, replacedAfter)), firms: map[string]bool{}}
	for _, s := range decode[[]sandbox](f.t, f.insist("sandbox", "list", "--json")) {
		if firm, _, ok := strings.Cut(s.Name, "."); ok && s.Host == fmt.Sprint("a", host) {
			lost.firms[firm] = true
		}
	}
	i := len(f.outages)
	f.outages = append(f.outages, lost)
	return func() {
		if now := time.Now(); now.Before(lost.until) {
			f.outages[i].until = now
		}
	}
}

// lostTime adds up the outages of a firm between two times, and counts once where they overlap.
func (f *fleet) lostTime(firm string, from, until time.Time) (lost time.Duration) {
	for _, o := range slices.SortedFunc(slices.Values(f.outages), func(a, b outage) int { return a.from.Compare(b.from) }) {
		begins := slices.MaxFunc([]time.Time{o.from, from}, time.Time.Compare)
		ends := slices.MinFunc([]time.Time{o.until, until}, time.Time.Compare)
		if (o.firms == nil || o.firms[firm]) && ends.After(begins) {
			lost, from = lost+ends.Sub(begins), ends
		}
	}
	return lost
}

func seconds(r *rand.Rand, least, most int) time.Duration {
	return time.Duration(least*1000+r.IntN((most-least)*1000)) * time.Millisecond
}

// suspendFor has the daemon go on by itself, since a command that the test is waiting for may need it.
func (d *daemon) suspendFor(lasts time.Duration) (await func()) {
	resume, resumed := d.suspend(), make(chan struct{})
	time.AfterFunc(lasts, func() {
		resume()
		close(resumed)
	})
	return func() { <-resumed }
}

func (f *fleet) serverFaults(r *rand.Rand) []fault {
	leaderPause, quorumPause := seconds(r, 3, 7), seconds(r, 9, 18)
	return []fault{
		{"kill the leader", seconds(r, 1, 4), func() func() {
			i := f.leader()
			f.servers[i].signal(syscall.SIGKILL)
			return func() { f.servers[i] = f.servers[i].node(f.servers[i].dir, "server", "run") }
		}},
		{"cut the leader off from all but the user", seconds(r, 3, 6), func() func() {
			return f.cut(f.servers[f.leader()].machine, machinesOf(f.servers, f.agents)...)
		}},
		{"pause the leader", leaderPause, func() func() { return f.servers[f.leader()].suspendFor(leaderPause) }},
		{"pause the leader and another server", quorumPause, func() func() {
			i := f.leader()
			first, second := f.servers[i].suspendFor(quorumPause), f.servers[(i+1)%3].suspendFor(quorumPause)
			f.loseCluster(quorumPause)
			return func() { first(); second() }
		}},
		{"slow the leader's commits to 300 ms", seconds(r, 6, 9), func() func() { return f.slowCommits(f.servers[f.leader()]) }},
		{"fill the leader's disk", seconds(r, 3, 6), func() func() { return f.disks[f.servers[f.leader()].dir].fill() }},
	}
}

func (f *fleet) hostFaults(r *rand.Rand) []fault {
	hosts := r.Perm(3)
	doomed, fenced, flaky := hosts[0], hosts[1], hosts[2]
	fence, pause := seconds(r, 24, 32), seconds(r, 7, 13)
	drain := func(host int) (undo func()) {
		f.insist("host", "drain", fmt.Sprint("a", host))
		return func() { f.insist("host", "drain", fmt.Sprint("a", host), "--undo") }
	}
	return []fault{
		{fmt.Sprint("kill a", doomed, " with its disk"), 0, func() func() {
			f.agents[doomed].powerOff()
			check(f.t, os.RemoveAll(f.agents[doomed].dir))
			f.loseHost(doomed, time.Hour)
			return func() {}
		}},
		// For longer than a lease, and while it can still reach the other hosts and the witness.
		{fmt.Sprint("cut a", fenced, " off from the servers"), fence, func() func() {
			heal := f.cut(f.agents[fenced].machine, machinesOf(f.servers)...)
			back := f.loseHost(fenced, fence)
			return func() { back(); heal() }
		}},
		{fmt.Sprint("cut a", flaky, " off from every node"), seconds(r, 2, 7), func() func() {
			return f.cut(f.agents[flaky].machine, machinesOf(f.servers, f.agents)...)
		}},
		{fmt.Sprint("pause a", flaky), pause, func() func() {
			await := f.agents[flaky].suspendFor(pause)
			f.loseHost(flaky, pause)
			return await
		}},
		{fmt.Sprint("fill the disk of a", flaky), seconds(r, 5, 10), func() func() { return f.disks[f.agents[flaky].dir].fill() }},
		// The drain sends it sandboxes to start.
		{fmt.Sprint("break the starts of a", flaky, ", and drain a", fenced), seconds(r, 8, 14), func() func() {
			mend, undo := f.spoilers[flaky](), drain(fenced)
			return func() { mend(); undo() }
		}},
		{fmt.Sprint("drain a", flaky), seconds(r, 5, 10), func() func() { return drain(flaky) }},
	}
}

// suffer does all the faults, in a seeded order. Those of servers follow each other, so that each finds a leader.
// Beside them a fault of a host begins every seven seconds, so the long ones overlap the others.
func (f *fleet) suffer(r *rand.Rand) {
	type moment struct {
		at time.Duration
		do func()
	}
	var moments []moment
	start := time.Now()
	plan := func(faults []fault, next func(fault) time.Duration) {
		r.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		at := time.Second
		for _, fault := range faults {
			var end func()
			moments = append(moments, moment{at, func() {
				f.t.Logf("%4.1f s: %s, for %s", time.Since(start).Seconds(), fault.name, fault.lasts)
				end = fault.begin()
			}}, moment{at + fault.lasts, func() { end() }})
			at += next(fault)
		}
	}
	plan(f.serverFaults(r), func(last fault) time.Duration { return last.lasts + 3*time.Second })
	plan(f.hostFaults(r), func(fault) time.Duration { return 7 * time.Second })
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	for _, m := range moments {
		time.Sleep(time.Until(start.Add(m.at)))
		m.do()
	}
}
