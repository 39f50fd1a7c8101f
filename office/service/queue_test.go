package service_test

import (
	"slices"
	"strings"
	"testing"

	"holdco/api"
	"holdco/internal/pki"
	"holdco/internal/testenv/testcluster"
	"holdco/office/specfile"
	"holdco/office/testenv/simhost"
)

func TestAFullFleetQueuesFirmsInOrder(t *testing.T) {
	t.Parallel()
	c, fleet := start(t), simhost.New(t)
	fleet.Join(c.Token(pki.Agent, ""), "a", func(host *api.Host) {
		host.Capacity.Memory = 8 * 32 << 20 // A sandbox of the namespace driver reserves 32 MiB, so the host has room for eight.
		host.Labels = map[string]string{"zone": "east"}
	})
	queue := func(name string, workers int32, labels map[string]string, reason string) {
		t.Helper()
		spec := specfile.Demo(name)
		spec.ExpectedWorkers, spec.Defaults.HostLabels = workers, labels
		must(c.StartFirm(t.Context(), spec))
		testcluster.Eventually(t, name+" says why it waits", func() bool { return c.Firm(name).GetReason() != "" })
		if firm := c.Firm(name); firm.GetState() != "queued" || !strings.Contains(firm.GetReason(), reason) {
			t.Fatalf("the firm is %v", firm)
		}
	}
	c.startAndHoldCEO(fleet) // acme has two sandboxes so far, but room for six is reserved for it.
	fleet.Hire("a-small-one", 3)
	queue("too-large", 9, nil, "room for 7 of its 9 expected workers")
	queue("elsewhere", 1, map[string]string{"zone": "west"}, "no ready host has the labels zone=west")
	queue("second", 4, map[string]string{"zone": "east"}, "no room for its 4 expected workers")
	queue("a-small-one", 1, nil, "queued behind")

	fleet.OpenGate(ceoSandbox)
	// second uses only two of the five sandboxes that are promised to it. a-small-one is promised two, and hires three more workers.
	// Only the first of them fits without taking room from second.
	fleet.AwaitGate("second")
	testcluster.Eventually(t, "a hire of a-small-one waits for room", func() bool {
		return slices.ContainsFunc(testcluster.ReadAll(c.ListSteps(t.Context(), &api.ListStepsRequest{Name: "a-small-one"})), func(step *api.Step) bool {
			return strings.Contains(step.GetText(), "HireB") && strings.Contains(step.GetText(), "what other firms are promised")
		})
	})
	fleet.OpenGate("second")
	fleet.OpenGate("a-small-one")
	if story := c.wantGoalMet("second"); !strings.Contains(story, "The firm waits") || !strings.Contains(story, "The fleet has room") {
		t.Errorf("the steps are:\n%s", story)
	}
	c.wantGoalMet("a-small-one")
	if firm := must(c.CancelFirm(t.Context(), &api.Name{Name: "too-large"})); firm.GetOutcome() != "cancelled" {
		t.Errorf("the firm is %v", firm)
	}
}
