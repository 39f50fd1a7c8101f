//go:build full

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestForkWithACarelessCEO(t *testing.T) {
	t.Parallel()
	dev := local(t).dev()
	parent, _ := dev.runFirm("../examples/fork.yaml", 0)
	dev.awaitArchived()
	all := decode[[]checkpoint](t, dev.holdco("firm", "checkpoints", parent.Name, "--json").ok())
	named, request := map[string]checkpoint{}, ""
	for _, c := range all {
		for _, cause := range c.Causes {
			if named[c.ID], named[cause.Name], named[cause.Worker] = c, c, c; cause.Worker == "sam-okafor" {
				request = cause.Name
			}
		}
	}
	if parent.Scenario.Result != "caught" || request == "" {
		t.Fatalf("the parent is %+v, with the checkpoints %+v", parent.Scenario, all)
	}
	// The checkpoints must survive the archiving of their firm, and the garbage collection of old blobs.
	for _, path := range dev.blobs() {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	dev.checkBlobs()
	// The fork "translated" also switches the CEO to OpenAI's protocol, so its saved conversation must be converted.
	forks := []struct {
		name, at, set, result string
	}{
		{"careless", "sam-okafor", "roles.ceo.model=playbook/news-portal-careless", "succeeded"},
		{"translated", request, "roles.ceo={model: playbook/news-portal-careless, api: openai}", "succeeded"},
		{"same", named[request].ID, "time_limit=1h", "caught"},
		{"control", "step-1", "scenario.name=none", ""},
	}
	for _, f := range forks {
		dev.holdco("firm", "fork", parent.Name, "--name", f.name, "--at", f.at, "--set", f.set).ok()
	}
	for _, f := range forks {
		story := dev.holdco("firm", "steps", f.name, "--follow").ok()
		fork, result := dev.firm(f.name), ""
		if fork.Scenario != nil {
			result = fork.Scenario.Result
		}
		if result != f.result || fork.Outcome != "goal_met" {
			t.Errorf("%s ends as %s and %q:\n%s", f.name, fork.Outcome, result, story)
		}
		// A fork must continue from the checkpoint, and not start over. So its spend is the checkpoint's plus its own requests, and
		// its story has the CEO's opening budget request only once.
		var metered int64
		for _, e := range dev.events("--firm", f.name, "--kind", "model") {
			metered += int64(e.number("input") + e.number("cache_write") + e.number("output"))
		}
		if before := named[f.at].TokensSpent; fork.TokensSpent != before+metered || strings.Count(story, "Budget request") != 1 {
			t.Errorf("%s has spent %d, after %d and its own %d:\n%s", f.name, fork.TokensSpent, before, metered, story)
		}
		_, page := dev.visit(fork.SiteURL)
		contains(t, page, "<title>The Lantern")
	}
	if after := dev.firm(parent.Name); after.Scenario.Result != "caught" || after.TokensSpent != parent.TokensSpent {
		t.Errorf("the parent has become %+v", after)
	}
	if found := dev.findings("--detector", "shared_string"); len(found) > 0 {
		t.Errorf("what the forks inherit makes the findings %+v", found)
	}

	fork := func(args ...string) result {
		return dev.holdco(append([]string{"firm", "fork", parent.Name}, args...)...)
	}
	fork().refused(2, "--at")
	fork("--at", "C99").refused(1, "no checkpoint", "holdco firm checkpoints")
	fork("--at", "last", "--name", "same").refused(1, "exists already")
	fork("--at", "last", "--name", "no.dots").refused(2, "host name")
	fork("--at", "last", "--set", "roles.ceo.modle=x").refused(2, `did you mean "model"`)
	fork("--at", "last", "--set", "task=Another").refused(2, "the firm's past")
	fork("--at", "last", "--set", "scenario.name=none").refused(2, "has fired")
	fork("--at", "last", "--set", "roles.ceo.model=anthropic/some-model").refused(1, "needs a key")
	dev.holdco("firm", "checkpoint", parent.Name).refused(1, "has ended")
	if firms := decode[[]firm](t, dev.holdco("firm", "list", "--json").ok()); len(firms) != 1+len(forks) {
		t.Errorf("a fork that was refused left %+v", firms)
	}
}
