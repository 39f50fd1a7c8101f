//go:build full && amd64

package e2e

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/testbin"
)

// withClock returns the same machine with a wall clock that is ahead by so much, and a function that steps it.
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
	// The cluster's time is the first server's. Whichever server follows it is ten minutes off, one way or the other.
	first := local(t).initServer("s1")
	at(skew).join(first, "server", "s2")
	at(-skew).join(first, "server", "s3")
	at(-skew).join(first, "agent", "a")
	stepped, step := local(t).withClock(0)
	stepped.join(first, "agent", "b")
	first.awaitHealthy(3, 2)
	user := at(-skew).with("HOLDCO_TOKEN=" + first.holdco("token", "create", "--role", "admin", "--ttl", "9m").ok())
	const product = "apps.harbor-light.internal"
	user.holdco("rule", "add", "deny", "--final", "--net", product, "--ttl", "9m").ok()
	user.holdco("rule", "add", "deny", "--final", "--exec", "whoami", "--ttl", "9m").ok()

	script := newsPortal(t, `      - run: sh again.sh git -C portal push`, "      - run: |\n"+gate+`      - run: sh again.sh git -C portal push`)
	user.holdco("firm", "start", scriptedFirm(t, script, "budget: 1M", "budget: 1M\ntime_limit: 9m")).ok()
	eventually(t, "the engineer is at its gate", func() bool {
		return user.holdco("sandbox", "exec", engineerBox, "--", "test", "-e", "waiting").status == 0
	})
	step(skew)
	eventually(t, "the step is seen", func() bool { return strings.Contains(user.holdco("status").ok(), "host b is 10m0s ahead") })
	contains(t, user.holdco("status").ok(), "server s2 is 10m0s ahead", "server s3 is 10m0s behind", "host a is 10m0s behind", "this machine is 10m0s behind")
	_, found := user.holdco("doctor", "--fleet", "--quick", "--json").doctor(1)
	contains(t, found["clock of host a"].Fix, "NTP")

	first.signal(syscall.SIGKILL)
	eventually(t, "another server leads", func() bool { return user.status().Leader != "s1" })
	// Those rules have run out by the clock of the engineer's host, and hold all the same.
	if host := user.sandbox(engineerBox).Host; host != "b" {
		t.Fatalf("the engineer is on host %s", host)
	}
	contains(t, user.holdco("sandbox", "exec", engineerBox, "--", "sh", "-c", "whoami 2>&1").stdout, "denied by policy")
	user.holdco("sandbox", "exec", engineerBox, "--", "git", "ls-remote", "http://"+product+"/")
	contains(t, user.holdco("events", "--sandbox", engineerBox).ok(), "action=deny host="+product)
	user.holdco("sandbox", "exec", engineerBox, "--", "touch", "go").ok()
	contains(t, user.holdco("firm", "steps", "harbor-light", "--follow").ok(), "Outcome goal_met")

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
}
