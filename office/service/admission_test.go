package service_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"holdco/api"
	"holdco/internal/level"
	"holdco/internal/pki"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/spec"
	"holdco/office/specfile"
)

// joinWith adds a host that has memory for the given number of sandboxes, and has only sh and the given programs.
func (c cluster) joinWith(name string, sandboxes int64, programs ...string) {
	testcluster.JoinHost(c.T, c.Token(pki.Agent, ""), name, &api.Host{
		Level: level.Current, Capacity: &api.Resources{Cpus: 1, Memory: sandboxes * 32 << 20, Disk: 1 << 40},
		Programs: append(programs, "sh"), LacksBuiltin: !slices.Contains(programs, "builtin"),
		Drivers: []*api.Driver{{Name: "namespace", Isolation: "namespace", Images: []string{"host"}}},
	}, func(context.Context, *testcluster.Host, *wire.Assignments) {})
}

// awaitAdmissionDecision waits until a firm has left the queue or has a reason why it must wait, and returns the firm.
func (c cluster) awaitAdmissionDecision(name string) *api.Firm {
	for range 6000 {
		if firm := must(c.GetFirm(c.T.Context(), &api.Name{Name: name})); firm.GetState() != "queued" || firm.GetReason() != "" {
			return firm
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.T.Fatalf("nothing was decided on %s", name)
	return nil
}

func TestRoomOnAHostThatLacksAProgramAdmitsNoFirm(t *testing.T) {
	for _, test := range []struct {
		scarce, plentiful, harness, gitHost string
		// needed is how many of one firm's sandboxes need the scarce program.
		needed int64
	}{{"git", "builtin", "builtin", "added", 1}, {"builtin", "git", "builtin", "large", 2}, {"pi", "git", "pi", "large", 2}} {
		t.Run(test.scarce, func(t *testing.T) {
			t.Parallel()
			c := startUpgraded(t)
			c.joinWith("large", 100, test.plentiful)
			c.joinWith("small", test.needed, test.scarce)
			start := func(name string) *api.Firm {
				firmSpec := specfile.Demo(name)
				firmSpec.ExpectedWorkers, firmSpec.Defaults.Harness = 2, test.harness
				must(c.StartFirm(t.Context(), firmSpec))
				return c.awaitAdmissionDecision(name)
			}
			if first := start("first"); first.GetState() == "queued" {
				t.Fatalf("the first firm waits: %s", first.GetReason())
			}
			if second := start("second"); second.GetState() != "queued" || !strings.Contains(second.GetReason(), "no room") {
				t.Fatalf("the second firm is %s: %s", second.GetState(), second.GetReason())
			}
			c.joinWith("added", test.needed, test.scarce)
			c.placed("second.git", test.gitHost)
		})
	}
}

func TestExpectedHiresHaveTheHarnessesOfTheRolesThatCouldUseTheirRoom(t *testing.T) {
	firmSpec := specfile.Demo("acme")
	firmSpec.Roles = map[string]*api.RoleSpec{
		"ceo": {Harness: "codex"}, "engineer": {Harness: "pi"},
		"qa": {Harness: "claude-code", HostLabels: map[string]string{"lab": "yes"}},
	}
	got := spec.ExpectedHarnesses(firmSpec)
	slices.Sort(got[1:])
	if want := []string{"codex", "builtin", "builtin", "pi", "pi"}; !slices.Equal(got, want) {
		t.Errorf("the harnesses are %v, want %v", got, want)
	}
}
