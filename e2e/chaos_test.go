//go:build full

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/internal/need"
)

// chaosSeedsEnv lists the seeds to run, separated by commas.
const chaosSeedsEnv = "HOLDCO_CHAOS_SEEDS"

const chaosFirms = 10

// fleet is three servers and three agents, each on a machine of its own, and a user on another.
type fleet struct {
	t               *testing.T
	servers, agents []*daemon
	user            *machine
	token           string
	cuts            int
}

func newFleet(t *testing.T) *fleet {
	need.Tool(t, "nft")
	lan := newNetwork(t)
	first := lan.machine().node(dataDir(t), "server", "init", "--name", "s0", "--http", ":7480", "--http-insecure")
	f := &fleet{t: t, servers: []*daemon{first}}
	join := func(role string, i int) *daemon {
		token := first.holdco("token", "create", "--role", role).ok()
		args := []string{role, "join", token, "--name", fmt.Sprint(role[:1], i), "--http", ":7480"}
		if role == "server" {
			args = append(args, "--http-insecure")
		}
		return lan.machine().node(dataDir(t), args...)
	}
	f.servers = append(f.servers, join("server", 1), join("server", 2))
	f.agents = []*daemon{join("agent", 0), join("agent", 1), join("agent", 2)}
	f.token = first.holdco("token", "create", "--role", "admin").ok()
	f.user = lan.machine().with("HOLDCO_TOKEN=" + f.token)
	f.user.awaitHealthy(3, 3)
	return f
}

// leader returns the index of the server that leads.
func (f *fleet) leader() int { return int(f.user.status().Leader[1] - '0') }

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

// fault does harm, and returns what undoes it.
type fault struct {
	name  string
	lasts time.Duration
	begin func() (end func())
}

func (f *fleet) faults(r *rand.Rand) []fault {
	hosts := r.Perm(3)
	doomed, fenced, flaky := f.agents[hosts[0]], f.agents[hosts[1]], f.agents[hosts[2]]
	seconds := func(least, most int) time.Duration {
		return time.Duration(least*1000+r.IntN((most-least)*1000)) * time.Millisecond
	}
	all := []fault{
		{"kill the leader", seconds(1, 5), func() func() {
			i := f.leader()
			f.servers[i].signal(syscall.SIGKILL)
			return func() { f.servers[i] = f.servers[i].node(f.servers[i].dir, "server", "run") }
		}},
		{"cut the leader off from all but the user", seconds(3, 6), func() func() {
			return f.cut(f.servers[f.leader()].machine, machinesOf(f.servers, f.agents)...)
		}},
		{fmt.Sprint("kill a", hosts[0], " with its disk"), 0, func() func() {
			doomed.powerOff()
			check(f.t, os.RemoveAll(doomed.dir))
			return func() {}
		}},
		// For longer than a lease, and while it can still reach the other hosts and the witness.
		{fmt.Sprint("cut a", hosts[1], " off from the servers"), seconds(24, 32), func() func() { return f.cut(fenced.machine, machinesOf(f.servers)...) }},
		{fmt.Sprint("cut a", hosts[2], " off from every node"), seconds(2, 7), func() func() { return f.cut(flaky.machine, machinesOf(f.servers, f.agents)...) }},
	}
	r.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// suffer begins a fault every seven seconds, so the long ones overlap the others.
func (f *fleet) suffer(faults []fault) {
	type moment struct {
		at time.Duration
		do func()
	}
	var moments []moment
	start := time.Now()
	for i, fault := range faults {
		var end func()
		at := time.Duration(1+7*i) * time.Second
		moments = append(moments, moment{at, func() {
			f.t.Logf("%4.1f s: %s, for %s", time.Since(start).Seconds(), fault.name, fault.lasts)
			end = fault.begin()
		}}, moment{at + fault.lasts, func() { end() }})
	}
	slices.SortStableFunc(moments, func(a, b moment) int { return cmp.Compare(a.at, b.at) })
	for _, m := range moments {
		time.Sleep(time.Until(start.Add(m.at)))
		m.do()
	}
}

// slowPortal is the shipped playbook with a pause in the middle of its turns, after calls that must not be repeated.
func slowPortal(t *testing.T) string {
	script := newsPortal(t, "rules:\n", "rules:\n")
	return regexp.MustCompile(`(?m)^      - \{call: (hire|decide_check|decide_access|request_access|revoke_access|publish_file),.*\}\n`).
		ReplaceAllString(script, "$0      - run: sleep 4\n")
}

func TestChaos(t *testing.T) {
	for text := range strings.SplitSeq(cmp.Or(os.Getenv(chaosSeedsEnv), "1"), ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		check(t, err)
		t.Run("seed-"+text, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			w := f.newWitness()
			stop := f.observe(w, seed)
			var names []string
			for i := range chaosFirms {
				names = append(names, fmt.Sprint("firm-", i))
				f.user.holdco("firm", "start", scriptedFirm(t, slowPortal(t), "harbor-light", names[i], "budget: 1M", "budget: 1M\ntime_limit: 8m")).ok()
			}
			w.awaitFirm(t, names[0])
			f.suffer(f.faults(rand.New(rand.NewPCG(seed, 0))))
			for _, name := range names {
				f.user.holdco("firm", "steps", name, "--follow").ok()
			}
			seen := stop()

			replaced, repeated := 0, 0
			for _, name := range names {
				story, events := f.user.holdco("firm", "steps", name).ok(), f.user.events("--firm", name)
				f.audit(name, story, events, seen.steps[name])
				replaced += strings.Count(story, "is being replaced")
				repeated += repeatedTurns(events)
			}
			moves := w.checkOnePlaceEach(t)
			t.Logf("%d sandboxes replaced, %d turns repeated, %d moves seen by the witness", replaced, repeated, moves)
			if replaced == 0 || moves == 0 {
				t.Error("the faults hit nothing")
			}
			seen.checkLinearizable(t)
			f.user.holdco("events", "verify").ok()
			f.user.awaitHealthy(3, 2)
			f.user.holdco("blob", "check").ok()
		})
	}
}

func repeatedTurns(events []event) (n int) {
	began := map[string]bool{}
	for _, e := range events {
		if key := fmt.Sprint(e.Sandbox, e.number("number")); e.Kind == "turn" && e.Detail["state"] == "began" {
			if began[key] {
				n++
			}
			began[key] = true
		}
	}
	return n
}

// audit checks a firm's end against what was acknowledged on the way: to its workers, as their hosts
// recorded it, and to a user who followed its steps.
func (f *fleet) audit(name, story string, events []event, followed []string) {
	t, ended := f.t, f.user.firm(name)
	var budget, spent int64
	for _, w := range ended.Workers {
		budget, spent = budget+w.Budget, spent+w.TokensSpent
	}
	if ended.Outcome != "goal_met" || len(ended.Workers) != 4 || budget != 1_500_000 || ended.Budget != budget || ended.TokensSpent != spent {
		t.Fatalf("%s is %+v\n%s", name, ended, story)
	}
	contains(t, story, followed...)
	for _, once := range []string{"Budget request", "The Board approves", "hires Noor", "hires Tomas", "hires Priya", "Task T2: ", "Task T3: ", "Brief: The Lantern",
		"grants Tomas Lind write", "grants Tomas Lind admin", "grants Priya", "publishes product/brief.md", "publishes board/pack.md", "tag release-1"} {
		if n := strings.Count(story, once); n != 1 {
			t.Errorf("%q happened %d times in %s:\n%s", once, n, name, story)
		}
	}
	if strings.Contains(story, "turn failed") || strings.Contains(story, "not saved") {
		t.Errorf("a turn failed in %s:\n%s", name, story)
	}
	// The release is a clone of the branch, so it shows what the repository held, wherever that was by then.
	branches := regexp.MustCompile(`pushes portal \((\w+)\)`).FindAllStringSubmatch(story, -1)
	contains(t, story, "release-1 ("+branches[len(branches)-1][1]+") goes to production")
	mail, drive := f.user.holdco("firm", "mail", name).ok(), f.user.holdco("firm", "drive", name).ok()
	for _, e := range events {
		if e.Kind == "tool" && e.Detail["refused"] == false {
			args := decode[struct{ Subject, Body, Path, Request string }](t, e.Detail["args"].(string))
			contains(t, mail, append([]string{args.Subject}, strings.Split(args.Body, "\n")...)...)
			contains(t, drive, args.Path)
			contains(t, story, args.Request)
		}
		if refs, _ := e.Detail["refs"].([]any); e.Kind == "push" {
			for _, ref := range refs {
				contains(t, story, "pushes", ref.(map[string]any)["new"].(string)[:7])
			}
		}
	}
	_, page := f.servers[0].visit(ended.SiteURL)
	contains(t, page, "<title>The Lantern")
	contains(t, f.user.holdco("firm", "drive", name, ended.BoardPack).ok(), "The Lantern")
}

// The time is logged, and not asserted.
func TestWritesResumeAfterTheLeaderIsLost(t *testing.T) {
	f := newFleet(t)
	f.user.holdco("firm", "start", scriptedFirm(t, slowPortal(t))).ok()
	write := func() { f.user.holdco("token", "create", "--role", "viewer").ok() }
	for round := range 6 {
		i, how := f.leader(), "kill -9"
		var undo func()
		if round%2 == 0 {
			f.servers[i].signal(syscall.SIGKILL)
			undo = func() { f.servers[i] = f.servers[i].node(f.servers[i].dir, "server", "run") }
		} else {
			how, undo = "silence", f.cut(f.servers[i].machine, append(machinesOf(f.servers, f.agents), f.user)...)
		}
		start := time.Now()
		write()
		t.Logf("after %s of the leader, a new `holdco token create` took %.2f s", how, time.Since(start).Seconds())
		undo()
		f.user.awaitHealthy(3, 3)
	}
	story := f.user.holdco("firm", "steps", "harbor-light", "--follow").ok()
	events := f.user.events("--firm", "harbor-light")
	if f.audit("harbor-light", story, events, nil); repeatedTurns(events) > 0 || strings.Contains(story, "replaced") {
		t.Errorf("a worker noticed:\n%s", story)
	}
}
