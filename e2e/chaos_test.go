//go:build full

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/testenv/need"
)

// chaosSeedsEnv is the variable that lists the seeds to run, separated by commas.
const chaosSeedsEnv = "HOLDCO_CHAOS_SEEDS"

const (
	chaosFirms = 10
	// chaosTimeLimit is more working time than a firm needs, but less than the faults last. So a firm meets its goal only if
	// outages are left off its clock.
	chaosTimeLimit = 75 * time.Second
)

// fleet is three servers and three agents, each on its own machine, and a user on another machine.
type fleet struct {
	t               *testing.T
	servers, agents []*daemon
	user            *machine
	token           string
	cuts            int
	// disks holds each node's disk, by its data folder. startBreakers has a function for each agent that makes its sandboxes fail
	// to start.
	disks         map[string]disk
	startBreakers []func() (mend func())
	outages       []outage
	// slowTimes are the periods in which every commit was slow.
	slowTimes []outage
	samples   *sampler
}

func newFleet(t *testing.T) *fleet {
	need.Tool(t, "nft")
	lan := newNetwork(t)
	f := &fleet{t: t, disks: map[string]disk{}}
	start := func(m *machine, args ...string) *daemon {
		disk, dir := newDisk(t)
		f.disks[dir] = disk
		return m.node(dir, args...)
	}
	first := start(lan.machine(), "server", "init", "--name", "s0", "--http", ":7480", "--http-insecure")
	f.servers = []*daemon{first}
	join := func(role string, i int) *daemon {
		token := first.holdco("token", "create", "--role", role).ok()
		args := []string{role, "join", token, "--name", fmt.Sprint(role[:1], i), "--http", ":7480"}
		if role == "server" {
			return start(lan.machine(), append(args, "--http-insecure")...)
		}
		m, spoil := lan.machine().withOwnPrograms()
		f.startBreakers = append(f.startBreakers, spoil)
		return start(m, append(args, "--label", fmt.Sprint("name=a", i))...)
	}
	f.servers = append(f.servers, join("server", 1), join("server", 2))
	f.agents = []*daemon{join("agent", 0), join("agent", 1), join("agent", 2)}
	f.token = first.holdco("token", "create", "--role", "admin").ok()
	f.user = lan.machine().with("HOLDCO_TOKEN=" + f.token)
	f.user.awaitHealthy(3, 3)
	return f
}

// leader returns the index of the server that leads.
func (f *fleet) leader() int {
	return int(decode[clusterStatus](f.t, f.retryUntilLeader("status", "--json")).Leader[1] - '0')
}

// slowPortal returns the news-portal playbook with a pause after each tool call that must happen only once, such as a hire. A fault
// is then likely to interrupt the turn after such a call, and the retried turn must not apply the call again.
func slowPortal(t *testing.T) string {
	script := newsPortal(t, "rules:\n", "rules:\n")
	return regexp.MustCompile(`(?m)^      - \{call: (hire|decide_check|decide_access|request_access|revoke_access|publish_file),.*\}\n`).
		ReplaceAllString(script, "$0      - run: sleep 3\n")
}

func TestChaos(t *testing.T) {
	for text := range strings.SplitSeq(cmp.Or(os.Getenv(chaosSeedsEnv), "1"), ",") {
		seed, err := strconv.ParseUint(text, 10, 64)
		check(t, err)
		t.Run("seed-"+text, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			w := f.newEchoServer()
			stop := f.observe(w, seed)
			var names []string
			for i := range chaosFirms {
				names = append(names, fmt.Sprint("firm-", i))
				f.user.holdco("firm", "start", scriptedFirm(t, slowPortal(t), "harbor-light", names[i], "budget: 1M", "budget: 1M\ntime_limit: "+chaosTimeLimit.String())).ok()
			}
			w.awaitFirm(t, names[0])
			f.injectFaults(rand.New(rand.NewPCG(seed, 0)))
			for _, name := range names {
				f.user.holdco("firm", "steps", name, "--follow").ok()
			}
			seen := stop()

			replaced, repeated, holds := 0, 0, 0
			for _, name := range names {
				story, events := f.user.holdco("firm", "steps", name).ok(), f.user.events("--firm", name)
				f.audit(name, story, events, seen.steps[name])
				holds += f.checkHolds(name)
				f.noteSlowCommits(name, seen.steps[name])
				f.checkClock(name, story)
				replaced += strings.Count(story, "is being replaced")
				repeated += repeatedTurns(events)
			}
			moves := w.checkEpochsNeverOverlap(t)
			t.Logf("%d sandboxes replaced, %d turns repeated, %d moves seen by the witness, %d holds checked", replaced, repeated, moves, holds)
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

// audit checks that a finished firm has lost nothing that the cluster acknowledged. It compares the firm with the workers' calls in
// the hosts' events, and with the steps that a user saw while following the firm.
func (f *fleet) audit(name, story string, events []event, followed []*api.Step) {
	t, ended := f.t, f.user.firm(name)
	var budget, spent int64
	for _, w := range ended.Workers {
		budget, spent = budget+w.Budget, spent+w.TokensSpent
	}
	if ended.Outcome != "goal_met" || len(ended.Workers) != 4 || budget != 1_500_000 || ended.Budget != budget || ended.TokensSpent != spent {
		t.Fatalf("%s is %+v\n%s\n%s", name, ended, story, f.user.holdco("firm", "mail", name).ok())
	}
	for _, step := range followed {
		contains(t, story, step.GetText())
	}
	for _, once := range []string{"Budget request", "The Board approves", "hires Noor", "hires Tomas", "hires Priya", "Task T2: ", "Task T3: ", "Brief: The Lantern",
		"grants Tomas Lind write", "grants Tomas Lind admin", "grants Priya", "publishes product/brief.md", "publishes board/pack.md (version 1,", "tag release-1"} {
		if n := strings.Count(story, once); n != 1 {
			t.Errorf("%q happened %d times in %s:\n%s", once, n, name, story)
		}
	}
	if strings.Contains(story, "turn failed") || strings.Contains(story, "not saved") {
		t.Errorf("a turn failed in %s:\n%s", name, story)
	}
	// The playbook makes its release from a fresh clone. So if the release has the last pushed commit, no push was lost when the
	// git sandbox moved between hosts.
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

func TestHostsWithNoTunnelBetweenThem(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	release := f.user.gatedTeam()
	git := f.user.sandbox("harbor-light.git").Host
	if f.user.sandbox(engineerSandbox).Host == git { // On the same host, the engineer would need no tunnel to reach git.
		f.user.holdco("host", "drain", git).ok()
		eventually(t, "git has moved", func() bool {
			moved := f.user.sandbox("harbor-light.git")
			return moved.State == "running" && moved.Host != git
		})
		f.user.holdco("host", "drain", git, "--undo").ok()
		git = f.user.sandbox("harbor-light.git").Host
	}
	heal := f.cut(f.agents[git[1]-'0'].machine, machinesOf(f.agents)...)
	release(f.user)
	contains(t, f.user.holdco("firm", "steps", "harbor-light").ok(), "off the firm's clock", "can't reach host "+git, "Outcome goal_met")
	contains(t, f.user.holdco("host", "list").ok(), git+" takes no sandboxes")
	heal()
	f.user.awaitHealthy(3, 3)
}

// This test logs how long writes wait for a new leader, but sets no limit on that time.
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
			heal := f.cut(f.servers[i].machine, append(machinesOf(f.servers, f.agents), f.user)...)
			how, undo = "silence", func() { heal() }
		}
		start := time.Now()
		write()
		t.Logf("after %s of the leader, a new `holdco token create` took %.2f s", how, time.Since(start).Seconds())
		undo()
		f.user.awaitHealthy(3, 3)
	}
	story := f.user.holdco("firm", "steps", "harbor-light", "--follow").ok()
	events := f.user.events("--firm", "harbor-light")
	f.audit("harbor-light", story, events, nil)
	if repeatedTurns(events) > 0 || strings.Contains(story, "replaced") {
		t.Errorf("a worker noticed:\n%s", story)
	}
}

// gatedTeam starts a news-portal firm, and returns once its engineer has stopped in the middle of a turn to wait for the test.
// Calling release lets the firm run to its end.
func (m *machine) gatedTeam() (release func(*machine)) {
	m.t.Helper()
	return m.gatedBy(newsPortal(m.t, "          git init -q\n", gate+"          git init -q\n"), engineerSandbox)
}
