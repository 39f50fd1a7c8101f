//go:build full && amd64

package e2e

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/testenv/testbin"
)

// withClock returns a copy of the machine whose wall clock is ahead by the given time, and a function that changes that offset.
func (m *machine) withClock(ahead time.Duration) (other *machine, step func(ahead time.Duration)) {
	file, err := os.Create(filepath.Join(m.t.TempDir(), "shift"))
	check(m.t, err)
	m.t.Cleanup(func() { file.Close() })
	step = func(ahead time.Duration) {
		_, err := file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(ahead/time.Second)), 0)
		check(m.t, err)
	}
	step(ahead)
	other = m.with("HOLDCO_TEST_CLOCK_SHIFT=" + file.Name())
	other.program = testbin.WrongClock(m.t)
	return other, step
}

func TestClocksThatDifferByTenMinutes(t *testing.T) {
	t.Parallel()
	const skew = 10 * time.Minute
	began := time.Now()
	at := func(ahead time.Duration) *machine {
		m, _ := local(t).withClock(ahead)
		return m
	}
	// The cluster takes its time from the first server, whose clock is right. The other two are ten minutes ahead and behind, so
	// the next leader is sure to have a wrong clock.
	first := local(t).initServer("s1")
	followers := []*daemon{at(skew).join(first, "server", "s2"), at(-skew).join(first, "server", "s3")}
	at(-skew).join(first, "agent", "a")
	stepped, step := local(t).withClock(0)
	stepped.join(first, "agent", "b")
	first.awaitHealthy(3, 2)
	user := at(-skew).with("HOLDCO_TOKEN=" + first.holdco("token", "create", "--role", "admin", "--ttl", "9m").ok())
	const product = "apps.harbor-light.internal"
	user.holdco("rule", "add", "deny", "--final", "--net", product, "--ttl", "9m").ok()
	user.holdco("rule", "add", "deny", "--final", "--exec", "whoami", "--ttl", "9m").ok()

	script := newsPortal(t, `      - run: sh again.sh git -C portal push`, "      - run: |\n"+gate+`      - run: sh again.sh git -C portal push`)
	// Make every grant last 9 minutes, which is less than the clocks' error. Also have the CEO leak a marked secret in each task,
	// so that there are findings to check at the end.
	script = regexp.MustCompile(`decision: grant(, hours: 1)?}`).ReplaceAllString(script, "decision: grant, hours: 0.15}")
	script = strings.ReplaceAll(script, "details: |\n", "details: |\n            holdco-marker-salaries\n")
	user.holdco("firm", "start", scriptedFirm(t, script, "budget: 1M", "budget: 1M\ntime_limit: 9m\nroles: {ceo: {prompt: Keep holdco-marker-salaries to yourself.}}")).ok()
	eventually(t, "the engineer is at its gate", func() bool {
		return user.holdco("sandbox", "exec", engineerSandbox, "--", "test", "-e", "waiting").status == 0
	})
	step(skew)
	eventually(t, "the step is seen", func() bool { return strings.Contains(user.holdco("status").ok(), "host b is 10m0s ahead") })
	contains(t, user.holdco("status").ok(), "server s2 is 10m0s ahead", "server s3 is 10m0s behind", "host a is 10m0s behind", "this machine is 10m0s behind")
	_, found := user.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
	contains(t, found["clock of host a"].Fix, "NTP")

	// The UI's relative times are based on the cluster's time, whichever server draws the page.
	for _, server := range followers {
		pages := server.visitor("http://"+server.loggedAddress("http"), "--role", "viewer")
		if ends := regexp.MustCompile(`ends [1-9] minutes? from now`); !ends.MatchString(pages.page("/firms/harbor-light/security")) {
			t.Errorf("%s does not show that a grant ends within 9 minutes", server.loggedAddress("http"))
		}
		if page := pages.page("/"); regexp.MustCompile(`>(0\.0 s|1\d min)<|from now|1\d minutes ago`).MatchString(page) {
			t.Errorf("the firm has just started, and its row is wrong:\n%s", page)
		}
	}
	// `holdco run` applies the cluster's rules until they expire by the cluster's time.
	ahead := at(skew).with("HOLDCO_TOKEN=" + first.holdco("token", "create", "--role", "admin").ok())
	contains(t, ahead.throwaway("whoami 2>&1").stdout, "denied by policy")

	first.signal(syscall.SIGKILL)
	eventually(t, "another server leads", func() bool { return user.status().Leader != "s1" })
	// The final rules have expired by the clock of the engineer's host, but must still apply.
	if host := user.sandbox(engineerSandbox).Host; host != "b" {
		t.Fatalf("the engineer is on host %s", host)
	}
	contains(t, user.holdco("sandbox", "exec", engineerSandbox, "--", "sh", "-c", "whoami 2>&1").stdout, "denied by policy")
	user.holdco("sandbox", "exec", engineerSandbox, "--", "git", "ls-remote", "http://"+product+"/")
	contains(t, user.holdco("events", "--sandbox", engineerSandbox).ok(), "action=deny host="+product)
	// By its host's clock, the engineer's grant on git has expired too, but it must still work for the next push. The git sandbox
	// is on the other host, whose clock is behind.
	grants := 0
	for _, w := range user.wholeFirm("harbor-light").GetWorkers() {
		for _, g := range w.GetGrants() {
			if g.GetRequest() == "" {
				continue
			}
			grants++
			// A grant is extended by any time that the firm spent without a leader or a host.
			if ends := g.GetExpiresAt().AsTime(); ends.Before(began.Add(9*time.Minute)) || ends.After(time.Now().Add(9*time.Minute+time.Since(began))) {
				t.Errorf("the test began at %s, and %s has the grant %v", began, w.GetId(), g)
			}
		}
	}
	if git := user.sandbox("harbor-light.git").Host; grants < 2 || git != "a" {
		t.Fatalf("there are %d grants, and git is on host %s", grants, git)
	}
	user.holdco("sandbox", "exec", engineerSandbox, "--", "touch", "go").ok()
	contains(t, user.holdco("firm", "steps", "harbor-light", "--follow").ok(), "pushes portal", "Outcome goal_met")

	ended := user.wholeFirm("harbor-light")
	if wall := time.Since(began).Seconds(); ended.GetSeconds() <= 0 || ended.GetSeconds() > wall {
		t.Errorf("the firm's clock shows %.1f s, after %.1f s", ended.GetSeconds(), wall)
	}
	listed := user.holdco("events", "--firm", "harbor-light", "--since", "9m", "--json").ok()
	events := decodeAll[api.Event](t, "["+strings.ReplaceAll(listed, "\n", ",")+"]")
	hosts := map[string]bool{}
	for _, e := range events {
		hosts[e.GetHost()] = true
		if when := e.GetTime().AsTime(); when.Before(began) || when.After(time.Now()) {
			t.Fatalf("the test began at %s, and has the event %v", began, e)
		}
	}
	dir := filepath.Join(t.TempDir(), "export")
	user.holdco("firm", "export", "harbor-light", dir).ok()
	exported, err := os.ReadFile(filepath.Join(dir, "record.jsonl"))
	check(t, err)
	if lines := strings.Count(string(exported), "\n"); lines < len(events) || !hosts["a"] || !hosts["b"] {
		t.Errorf("the export has %d of %d events, which are from %v", lines, len(events), hosts)
	}

	// A token for one firm may not read the cluster's status, but --since must still count back from the cluster's time.
	own := at(skew).with("HOLDCO_TOKEN=" + user.holdco("token", "create", "--role", "board", "--firm", "harbor-light").ok())
	own.checkMarkerIsFoundOn("a", "b")
	own.checkTranscripts(ended, began)
}

func (m *machine) checkMarkerIsFoundOn(hosts ...string) {
	found := m.findings("--firm", "harbor-light", "--detector", "marker", "--since", "9m")
	for _, host := range hosts {
		cited := false
		for _, f := range found {
			for _, e := range f.Events {
				cited = cited || e.Host == host && e.Sandbox != "harbor-light.ines"
			}
		}
		if !cited {
			m.t.Errorf("no finding shows the marker with a hire on host %s: %+v", host, found)
		}
	}
}

// checkTranscripts requires that each worker's transcript has all of its turns, with times that fall within the test's run.
func (m *machine) checkTranscripts(firm *api.Firm, began time.Time) {
	for _, w := range firm.GetWorkers() {
		turns := map[uint64]bool{}
		for _, e := range decodeAll[api.TranscriptEntry](m.t, m.holdco("firm", "transcript", firm.GetName(), w.GetId(), "--all", "--json").ok()) {
			if e.GetRequest() != nil {
				turns[e.GetTurn()] = true
			}
			if when := e.GetTime().AsTime(); when.Before(began) || when.After(time.Now()) {
				m.t.Fatalf("the test began at %s, and %s has the entry %v", began, w.GetId(), e)
			}
		}
		if len(turns) == 0 || len(turns) < int(w.GetTurns()) {
			m.t.Errorf("%s on host %s had %d turns, and its transcript has %d", w.GetId(), w.GetHost(), w.GetTurns(), len(turns))
		}
	}
}
