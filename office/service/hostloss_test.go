package service_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/emptypb"

	"holdco/api"
	"holdco/internal/node"
	"holdco/internal/testenv/testcluster"
	"holdco/internal/wire"
	"holdco/office/specfile"
	"holdco/office/testenv/simhost"
)

const ceoSandbox = "acme.ines"

// startAndHoldCEO starts the firm acme, waits until its simulated CEO has stopped in the middle of a turn, and returns the
// CEO's sandbox. The turn goes on when the test calls fleet.OpenGate.
func (c cluster) startAndHoldCEO(fleet *simhost.Fleet) *api.Sandbox {
	fleet.SetGated(true)
	must(c.StartFirm(c.T.Context(), specfile.Demo("acme")))
	return must(c.GetSandbox(c.T.Context(), &api.Name{Name: fleet.AwaitGate(ceoSandbox)}))
}

// wantGoalMet waits for a firm to end, fails the test unless the firm met its goal, and returns its story.
func (c cluster) wantGoalMet(name string) string {
	c.T.Helper()
	firm, story := c.AwaitEnd(name)
	if firm.GetOutcome() != "goal_met" {
		c.T.Fatalf("%s ended as %s:\n%s", name, firm.GetOutcome(), story)
	}
	return story
}

func TestAFirmOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	first := start(t)
	servers := map[string]cluster{"s": first, "s2": {first.AddServer("s2")}, "s3": {first.AddServer("s3")}}
	fleet, _ := first.simulate("a", "b")
	first.startAndHoldCEO(fleet)

	leader := must(first.GetStatus(t.Context(), &emptypb.Empty{})).GetLeader()
	stopped, survivor := servers[leader], servers["s2"]
	if leader == "s2" {
		survivor = first
	}
	stopped.Stop()
	fleet.SetGated(false)
	fleet.OpenGate(ceoSandbox)
	survivor.wantGoalMet("acme")

	// The old leader restarts on other ports, catches up, and serves the site that was released while it was down.
	back := stopped.Restart()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+node.Local(back.Ports.Site), nil))
	request.Host = "acme.localhost"
	testcluster.Eventually(t, "the returned server has the site", func() bool {
		response, err := http.DefaultClient.Do(request)
		testcluster.Check(err)
		defer response.Body.Close()
		return string(must(io.ReadAll(response.Body))) == simhost.Page
	})
	testcluster.Eventually(t, "all three servers are healthy voters", func() bool {
		healthy := 0
		for _, server := range must(survivor.GetStatus(t.Context(), &emptypb.Empty{})).GetServers() {
			if server.GetVoter() && server.GetHealthy() {
				healthy++
			}
		}
		return healthy == 3
	})
}

func TestAWorkerIsReplacedWhenItsHostsLeaseEnds(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, hosts := c.simulate("a", "b")
	before := c.startAndHoldCEO(fleet)
	fleet.SetGated(false)
	hosts[before.GetHost()].Stop()

	story := c.wantGoalMet("acme")
	if !strings.Contains(story, "Ines's sandbox is no longer on host "+before.GetHost()) || strings.Count(story, "Ines asks") != 1 {
		t.Errorf("the steps are:\n%s", story)
	}
	if firm := c.Firm("acme"); firm.GetSandboxesLost() == 0 || firm.GetTurnsLost() != 1 {
		t.Errorf("the firm lost %d sandboxes and %d turns", firm.GetSandboxesLost(), firm.GetTurnsLost())
	}
}

func TestADrainWaitsForTheEndOfATurn(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	before := c.startAndHoldCEO(fleet)
	fleet.Join(c.Token("agent", ""), "b")
	must(c.DrainHost(t.Context(), &api.DrainHostRequest{Name: "a"}))
	c.placed("acme.git", "b")
	if now := must(c.GetSandbox(t.Context(), &api.Name{Name: ceoSandbox})); now.GetEpoch() != before.GetEpoch() || now.GetState() != wire.Running {
		t.Fatalf("in the middle of its turn, the CEO's sandbox is %v", now)
	}
	fleet.OpenGate(ceoSandbox)
	if story := c.wantGoalMet("acme"); !strings.Contains(story, "Ines's sandbox is up on host b") || c.Firm("acme").GetTurnsLost() != 0 {
		t.Errorf("the CEO did not move between its turns:\n%s", story)
	}
}

func TestADrainWithNowhereToGoGivesUpNoSandbox(t *testing.T) {
	t.Parallel()
	c := start(t)
	fleet, _ := c.simulate("a")
	c.startAndHoldCEO(fleet)
	if host := must(c.DrainHost(t.Context(), &api.DrainHostRequest{Name: "a"})); !strings.Contains(host.GetDrainObstacle(), "being drained") {
		t.Errorf("the host is %v", host)
	}
	fleet.OpenGate(ceoSandbox)
	if story := c.wantGoalMet("acme"); strings.Contains(story, "is being replaced") {
		t.Errorf("a sandbox was given up:\n%s", story)
	}
}
